# @package _global_
# make operators: docs/operators.md gives the time and results/ the scores.
defaults:
  - override /dataset: boundary_problem
  - override /algebra: integral_operators

experiment: operators
task: cstar_experiments.tasks.function_maps.FunctionMaps
interval: [0, 1]
terms: 12
width: 16
lr: 3e-3
epochs: 150
grid:
  algebra: [multiplication_operators, integral_operators]
  seed: [0, 1, 2]
