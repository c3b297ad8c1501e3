# @package _global_
constant_bias: true
val_size: 5000
curve_points: 100
