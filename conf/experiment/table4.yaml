# @package _global_
# make table4, figure5, figure9: docs/sum-of-digits.md gives the times and results/ the scores.
defaults:
  - override /dataset: mnist
  - override /algebra: symmetric_group

experiment: table4
task: cstar_experiments.tasks.digit_sums.DigitSums
set_size: 3 # 2 to 6
widths: {cstar: 32} # DeepSets of width 96 have about as many parameters
width: ${oc.select:widths.${model.name},96}
constant_bias: false # Asks for the bias of the paper's listing, which makes the order matter
init: ${oc.select:derived.init,calibrated} # Calibrated is U(±1/√fan_in) here
lr: 1e-3
epochs: 100
train_size: 10000 # Sets
cnn_steps: 2800 # Of 64 images: three epochs of MNIST
curve_points: 100
grid:
  train_size: [1000, 5000, 10000, 50000]
  model: [deepset_invariant, deepset_equivariant, cstar, deepset_mlp]
  seed: [0, 1, 2]
