# @package _global_
depth: 2
steps: 20
test_size: 100
cnn_steps: 10
grid:
  seed: [0]
