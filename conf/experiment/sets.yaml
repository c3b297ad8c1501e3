# @package _global_
# make sets: docs/sets.md gives the time, and results/ the scores.
defaults:
  - override /dataset: closest_pair
  - override /algebra: hecke

experiment: sets
task: cstar_experiments.tasks.sets.Sets
set_size: 10 # Of the generated sets
parameters: 17000 # Every net is as wide as brings it closest to this many
width: null # Wins over parameters
depth: 3 # Layers before the pooling
lr: 3e-3 # Falls to zero by a cosine
epochs: 16
min_steps: 500
val_size: 0.15 # Of your own sets, unless their file has a validation split
keep_best: true
curve_points: 20
search:
  seed: 1000
  init: [standard]
  lr: [3e-3, 1e-2]
grid:
  - {dataset: [closest_pair, diameter], model: [cstar], algebra.order: [1, 2], seed: [0, 1, 2]}
  - {dataset: [closest_pair, diameter], model: [deepset_mlp, set_attention], seed: [0, 1, 2]}
