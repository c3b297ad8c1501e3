# @package _global_
parameters: 10000
epochs: 1
batch_size: 64
curve_points: 2
