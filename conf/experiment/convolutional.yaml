# @package _global_
# make convolutional: docs/more-experiments.md gives the time and results/ the scores.
defaults:
  - override /dataset: fashion_mnist
  - override /model: cstar_conv

experiment: convolutional
task: cstar_experiments.tasks.convolutional.ConvolutionalClassification
width: 32 # Channels per sub-model
lr: 1e-3
grid:
  submodels: [5, 10, 20, 40]
  algebra: [diagonal, matrix]
  seed: [0, 1, 2]
