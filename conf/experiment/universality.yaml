# @package _global_
# make universality: docs/more-experiments.md gives the time and results/ the scores.
experiment: universality
task: cstar_experiments.tasks.universality.Universality
submodels: 3 # The size of the matrices
inputs: 2 # Matrices in each input
width: 64
lr: 1e-2
steps: 5000
batch_size: 64
grid:
  algebra: [diagonal, matrix]
  width: [1, 4, 16, 64, 256]
  seed: [0, 1, 2]
