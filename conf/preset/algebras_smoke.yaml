# @package _global_
parameters: 10000
depth: 3
epochs: 2
train_size: 200
batch_size: 20
test_size: 100
grid:
  algebra: [real, quaternion]
  seed: [0]
