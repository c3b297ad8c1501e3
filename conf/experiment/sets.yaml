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
own_data_grid:
  - &hecke {model: [cstar], algebra.order: [1, 2], seed: [0, 1, 2]}
  - &rivals {model: [deepset_mlp, set_attention], seed: [0, 1, 2]}
grid:
  - {<<: *hecke, dataset: [closest_pair, diameter]}
  - {<<: *rivals, dataset: [closest_pair, diameter]}
  # The sum of digits has a short budget, since a step of order 2 on 100 members is slow.
  - &sums {<<: *hecke, dataset: [mnist], set_size: [5, 20], steps: [1000], curve_points: [1]}
  - &rival_sums {<<: *rivals, dataset: [mnist], set_size: [5, 20], steps: [1000], curve_points: [1]}
  - {<<: *sums, set_size: [100], batch_size: [8]}
  - {<<: *rival_sums, set_size: [100], batch_size: [8]}
