# @package _global_
width: 8
epochs: 8
train_size: 20000
lr: 3e-3
curve_points: 4
grid:
  submodels: [5, 10]
