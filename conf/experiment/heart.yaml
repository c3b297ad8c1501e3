# @package _global_
# make heart: docs/table-models.md gives the time, and results/ the scores.
defaults:
  - sharing_table
  - _self_

experiment: heart
dataset:
  target: disease
  group: hospital
