# @package _global_
# make set-sizes: Table 4's task on sets of 2 to 5. See docs/sum-of-digits.md.
defaults:
  - table4
  - _self_

experiment: set_sizes
curve_points: 10
grid:
  train_size: ["${train_size}"]
  set_size: [2, 3, 4, 5]
