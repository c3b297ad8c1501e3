# @package _global_
# In so short a run, high frequencies only add noise.
top_frequency: 32
width: 64
samples: 48
steps: 3000
curve_points: 5
turntable_frames: 16
