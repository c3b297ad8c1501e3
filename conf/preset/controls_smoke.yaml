# @package _global_
depth: 2
epochs: 2
train_size: 400
batch_size: 5
test_size: 100
grid:
  seed: [0]
  dataset: [mnist]
