# @package _global_
width: 8
epochs: 10
train_size: 10000
batch_size: 16
lr: 3e-3
curve_points: 2
grid:
  submodels: [5, 10]
