# @package _global_
width: 16
depth: 3
steps: 20
resolution: 12
features: 16
frequency_scale: 1
grid:
  seed: [0]
