# @package _global_
# make sensitivity: Table 2's commutative net under what the paper leaves open. See docs/fair.md.
defaults:
  - table2
  - override /algebra: diagonal
  - _self_

experiment: sensitivity
task: cstar_experiments.tasks.sensitivity.Sensitivity
gain: 4 # A weight's variance is gain / (inputs * submodels ** power)
power: 2
bias: once # or per_input, as in the paper's Listing 1
draw: scaled # or equinox: that library's default, in place of gain and power
curve_points: 1
grid:
  algebra: [diagonal]
  init: [calibrated]
  draw: [scaled, equinox]
  gain: [1, 4]
  power: [0, 1, 2]
  bias: [once, per_input]
  seed: [0, 1, 2]
