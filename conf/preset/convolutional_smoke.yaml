# @package _global_
width: 2
depth: 3
epochs: 2
train_size: 200
batch_size: 5
test_size: 100
grid:
  submodels: [2]
  seed: [0]
