# @package _global_
# In so short a run, ReLU density can die and high frequencies only add noise.
density: softplus
top_frequency: 32
width: 64
samples: 48
steps: 3000
curve_points: 5
turntable_frames: 16
