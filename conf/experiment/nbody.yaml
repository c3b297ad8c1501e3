# @package _global_
# make nbody: docs/point-clouds.md gives the time and the scores.
defaults:
  - override /dataset: charged
  - override /algebra: clifford

experiment: nbody
task: cstar_experiments.tasks.nbody.NBody
submodels: 3 # The size of the matrices, for algebra=matrix
mirrors: null # Whether the net commutes with mirrors too; null is true where the algebra allows it
rotate: false # Trains on randomly rotated clouds
own_scalars: null # False gives the net only the products of two points' scalars
huber_delta: null # Errors beyond this size count linearly in the loss
widths: {cstar: 28}
depths: {cstar: 3}
width: ${oc.select:widths.${model.name},64}
depth: ${oc.select:depths.${model.name},4} # Rounds of messages
rates: {egnn: 3e-3, message_mlp: 1e-2}
lr: ${oc.select:rates.${model.name},5e-3} # Falls to zero by a cosine
warmup_steps: 50
clip_norm: 1
weight_decay: 4e-5
steps: ${oc.select:derived.clouds.steps,12000} # Fewer on a small file of your own
batch_size: 100
val_size: null # The published 2,000 systems; of your own clouds, a tenth, or more of a small file
keep_best: true
curve_points: ${oc.select:derived.clouds.curve_points,12}

own_data_grid: {} # The benchmark's would cut a user's clouds to its sizes, and hide their scalars
grid:
  # The long budget, for the headline net alone.
  - model: [cstar]
    algebra: [clifford]
    rotate: [false]
    steps: [12000]
    own_scalars: [false]
    huber_delta: [0.1]
    weight_decay: [2e-5]
    seed: [0, 1, 2]
  # On 3,000 systems, each of the others takes up to about ten minutes of one core.
  - &clifford {train_size: [3000], model: [cstar], algebra: [clifford], rotate: [false], steps: [6000]}
  - &matrix {<<: *clifford, algebra: [matrix], steps: [2000]}
  - &egnn {<<: *clifford, model: [egnn], steps: [24000]}
  - &mlp {<<: *clifford, model: [message_mlp], rotate: [false, true], steps: [30000]}
  # Fewer systems get a third and a sixth of those steps, which is at least as many epochs.
  - {<<: *clifford, train_size: [1000], steps: [2000]}
  - {<<: *clifford, train_size: [300], steps: [1000]}
  - {<<: *matrix, train_size: [1000], steps: [667]}
  - {<<: *matrix, train_size: [300], steps: [333]}
  - {<<: *egnn, train_size: [1000], steps: [8000]}
  - {<<: *egnn, train_size: [300], steps: [4000]}
  - {<<: *mlp, train_size: [1000], steps: [10000]}
  - {<<: *mlp, train_size: [300], steps: [5000]}
