# @package _global_
dataset:
  points: 12
terms: 3
width: 4
depth: 2
epochs: 10
train_size: 8
val_size: 2
test_size: 2
grid:
  - {model: [cstar], dataset.hidden: [0.5], fill: [spline, linear]}
  - {model: [cnn], dataset.hidden: [0.5]}
