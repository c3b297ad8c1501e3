# @package _global_
# make operators: docs/operators.md gives the time and results/ the scores.
defaults:
  - override /dataset: boundary_problem
  - override /algebra: integral_operators

experiment: operators
task: cstar_experiments.tasks.function_maps.FunctionMaps
interval: [0, 1]
terms: 12
kernel: auto # Full on an interval, and diagonal in the Fourier basis on a rectangle; or diagonal
fill: spline # or linear, which does not tell the net where the gaps were
width: 16
rates: {cnn: 1.5e-3}
lr: ${oc.select:rates.${model.name},3e-3}
epochs: 150
# These follow the size of a file at dataset.path.
batch_size: ${oc.select:derived.functions.batch_size,32}
val_size: ${oc.select:derived.functions.val_size,0}
keep_best: ${oc.select:derived.functions.keep_best,false}
curve_points: ${oc.select:derived.functions.curve_points,10}
grid:
  algebra: [multiplication_operators, integral_operators]
  seed: [0, 1, 2]
