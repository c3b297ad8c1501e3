# @package _global_
# make table1: docs/classification.md gives the times and results/ the scores.
defaults:
  - override /dataset: mnist

experiment: table1
init: ${oc.select:derived.init,calibrated} # Standard with dataset.path or a coupling
grid:
  dataset: [mnist, kmnist, fashion_mnist]
  submodels: [5, 10, 20, 40]
  algebra: [diagonal, matrix]
  seed: [0]
