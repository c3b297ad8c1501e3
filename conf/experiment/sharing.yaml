# @package _global_
# make sharing: docs/couplings.md gives the times and results/ the scores.
defaults:
  - override /dataset: kmnist
  - override /coupling: auto

experiment: sharing
task: cstar_experiments.tasks.sharing.Sharing
shift: turns # or none, angles, labels
submodels: 100
images: 200 # That each sub-model trains on
scored: 2000 # Test images that each sub-model is scored on
depth: 3
width: 64
shared_width: 224 # Of the pooled net, FedAvg and the trunk: at least as many weights as 4 hubs
loss: cross_entropy
lr: 1e-2
batch_size: 8
val_size: 3000
keep_best: true
curve_points: 5
search:
  seed: 1000
  init: [standard]
  lr: [3e-3, 1e-2, 3e-2]

# Each of the grids crosses some data with some models.
grid:
  - &couplings
    dataset: [kmnist]
    shift: [none, turns, angles, labels]
    submodels: [100]
    partition: [disjoint]
    algebra: [matrix]
    coupling: [fedavg, fedavg_tuned, trunk, ring, mixture, hub]
    seed: [0, 1, 2]
  - &plain {<<: *couplings, algebra: [diagonal, real], coupling: [dense]}
  - {<<: *couplings, dataset: [mnist], shift: [angles]}
  - {<<: *plain, dataset: [mnist], shift: [angles]}
  - {<<: *couplings, dataset: [mnist_family], shift: [none], submodels: [99]}
  - {<<: *plain, dataset: [mnist_family], shift: [none], submodels: [99]}
  # Accuracy against the number of sub-models, with the paper's net where it fits.
  - {<<: *couplings, shift: [turns], submodels: [4, 20]}
  - {<<: *plain, shift: [turns], submodels: [4, 20]}
  - {<<: *couplings, shift: [turns], submodels: [4, 20], coupling: [dense]}
  # The control: all sub-models but the first have shuffled labels.
  - {<<: *couplings, shift: [turns], partition: [shuffled], coupling: [mixture, hub]}
  - {<<: *plain, shift: [turns], partition: [shuffled], algebra: [diagonal]}
