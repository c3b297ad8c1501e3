# @package _global_
steps: 50
test_size: 200
grid:
  width: [2, 8]
  seed: [0]
