# @package _global_
# SGD needs higher rates than Adam.
lr: 0.1
search:
  lr: [0.03, 0.1, 0.3]
