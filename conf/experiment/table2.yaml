# @package _global_
# make table2: docs/classification.md gives the times and results/ the scores.
defaults:
  - override /dataset: mnist

experiment: table2
init: ${oc.select:derived.init,calibrated} # Standard with dataset.path or a coupling
submodels: 20
train_size: 5000
widths: {diagonal: 128, matrix: 8} # About the same number of parameters
width: ${oc.select:widths.${algebra_name},128}
grid:
  dataset: [mnist, kmnist, fashion_mnist]
  algebra: [diagonal, matrix]
  seed: [0, 1, 2, 3, 4]
