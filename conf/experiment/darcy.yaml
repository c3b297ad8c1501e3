# @package _global_
# make darcy: docs/operators.md gives the time, and results/ the scores.
defaults:
  - override /dataset: darcy
  - override /algebra: integral_operators

experiment: darcy
task: cstar_experiments.tasks.function_maps.FunctionMaps
terms: 12
kernel: auto
fill: spline
width: 24
depths: {cnn: 4}
depth: ${oc.select:depths.${model.name},5}
loss: relative
rates: {cnn: 1.5e-3} # It dies at the others' learning rate
lr: ${oc.select:rates.${model.name},5e-3} # Falls linearly to zero
batch_size: 4
epochs: 30
val_size: 100
curve_points: 4
grid:
  - {dataset.points: [85], dataset.hidden: [0], model: [cstar], algebra: [integral_operators], fill: [spline], seed: [0, 1, 2]}
  # The comparisons are shorter, on a grid half as fine, and have one seed.
  - &ours {dataset.points: [43], epochs: [20], dataset.hidden: [0], model: [cstar], algebra: [integral_operators], fill: [spline], seed: [0]}
  - {<<: *ours, model: [cnn]}
  - {<<: *ours, algebra: [multiplication_operators]}
  - &gaps {<<: *ours, dataset.hidden: [0.5, 0.9], dataset.hidden_in: [points, block]}
  - {<<: *gaps, fill: [linear]}
  - {<<: *gaps, model: [cnn]}
  - {<<: *gaps, algebra: [multiplication_operators]}
  # The closest of them has three.
  - {<<: *gaps, dataset.hidden: [0.5], dataset.hidden_in: [points], fill: [spline, linear], seed: [1, 2]}
