# @package _global_
width: 16
depth: 3
steps: 20
resolution: 8
batch_size: 2
rays: 8
samples: 6
frequencies: 3
top_frequency: 4
test_size: 2
turntable_frames: 3
grid:
  seed: [0]
