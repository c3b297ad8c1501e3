# @package _global_
# Every model gets the same search on validation data. See docs/fair.md.
protocol: fair
search:
  seed: 1000
  init: [standard, calibrated]
  lr: [1e-4, 3e-4, 1e-3, 3e-3]
  wide: true # False searches the two keys above alone, with every trial at full length
  schedule: [cosine] # These are tried besides the cell's own value
  input_dropout: [0.2, 0.5]
  dropout: [0.1, 0.3]
  weight_decay: [1e-5, 1e-4]
  penalty: [0, 0.05, 5]
min_steps: 2000
val_size: 0.1
keep_best: true
curve_points: 40
