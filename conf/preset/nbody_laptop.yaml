# @package _global_
steps: 1500
curve_points: 3
val_size: 500
grid:
  - {model: [cstar], algebra: [clifford], rotate: [false], steps: [1500]}
  - {model: [egnn], rotate: [false], steps: [5000]}
  - {model: [message_mlp], rotate: [true], steps: [6000]}
