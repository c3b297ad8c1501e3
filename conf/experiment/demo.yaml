# @package _global_
# make demo: under a minute on two cores, with no download. Both nets score about 0.95.
defaults:
  - /keys/tables@_global_
  - _self_

experiment: demo
width: 32
coupling_for_groups: indicator # For a table with groups, unless a coupling is chosen
grid:
  algebra: [diagonal, matrix]
  seed: [0, 1, 2]
