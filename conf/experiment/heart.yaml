# @package _global_
# make heart: docs/heart.md gives the time, and results/ the scores.
defaults:
  - sharing_table
  - _self_

experiment: heart
dataset:
  target: disease
  group: hospital
