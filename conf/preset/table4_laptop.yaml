# @package _global_
epochs: 20
curve_points: 20
