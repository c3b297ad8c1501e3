# @package _global_
# make rotations: four hours of one core; see docs/rotations.md. algebra_preset/ holds what differs by net.
defaults:
  - override /dataset: mnist
  - override /algebra: cyclic_group

experiment: rotations
task: cstar_experiments.tasks.rotated_images.RotatedImages
width: null # Channels; null takes 20 / √(the group's order), for about equal parameter counts
depth: 7
nonlinearity: relu
train_size: null # Null takes 12,000, or all if there are fewer
test_turns: 5 # Fixed angles for each test image
lr: 1e-3
batch_size: 128
epochs: 100
curve_points: 20
grid:
  algebra: [real, cyclic_group, dihedral_group]
  seed: [0, 1, 2]
