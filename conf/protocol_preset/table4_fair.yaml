# @package _global_
constant_bias: true
val_size: 5000
curve_points: 100
grid:
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
