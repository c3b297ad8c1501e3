# @package _global_
# make figure7: docs/pictures.md gives the times and results/ the scores.
defaults:
  - image2d
  - override /dataset: afhq

experiment: figure7
steps: 5000
