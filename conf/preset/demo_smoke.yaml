# @package _global_
width: 8
epochs: 2
grid:
  seed: [0]
