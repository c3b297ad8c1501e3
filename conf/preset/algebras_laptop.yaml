# @package _global_
parameters: 10000
epochs: 2
curve_points: 4
