# @package _global_
# Every arm gets the same search on validation data. See docs/fair.md.
protocol: fair
search:
  seed: 1000
  init: [standard, calibrated]
  lr: [1e-4, 3e-4, 1e-3, 3e-3]
min_steps: 2000
val_size: 0.1
keep_best: true
curve_points: 40
