# @package _global_
submodels: 3
width: 8
depth: 2
epochs: 1
test_size: 50
grid:
  terms: [2]
  seed: [0]
