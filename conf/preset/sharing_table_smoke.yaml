# @package _global_
epochs: 2
search:
  lr: [3e-2]
