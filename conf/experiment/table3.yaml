# @package _global_
# make table3: docs/classification.md gives the times and results/ the scores.
defaults:
  - override /dataset: mnist_family

experiment: table3
init: ${oc.select:derived.init,calibrated} # Standard with dataset.path or a coupling
submodels: 15
blocks: [5, 5, 5]
grid:
  algebra: [diagonal, block_diagonal, matrix]
  seed: [0]
