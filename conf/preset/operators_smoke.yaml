# @package _global_
terms: 4
width: 4
depth: 2
epochs: 10
train_size: 32
test_size: 4
grid:
  seed: [0]
