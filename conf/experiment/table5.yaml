# @package _global_
# make table5, figure4, figure8: docs/chairs.md gives the times and results/ the scores.
defaults:
  - override /dataset: chairs

experiment: table5
task: cstar_experiments.tasks.scenes.SceneFitting
init: ${oc.select:derived.init,calibrated} # Standard with dataset.path or a coupling
submodels: 3
blocks: [1, 2]
lr: 1e-3
lr_decay: 0.1 # The learning rate falls geometrically to this fraction
steps: 5000
resolution: 64
batch_size: 4 # Views of each object in a step
rays: 32 # In each of those views
samples: 128 # Points on a ray
density: softplus # Or relu, as in Tancik et al., which can die and leave an object white
frequencies: 20 # Per axis, from 1 to top_frequency
top_frequency: 256
val_views: 0 # Training views of each object that are held out for validation
near: null # The depths that a ray samples, in the units of the poses; null follows the cameras
far: null
turntable_frames: 24
grid:
  algebra: [diagonal, matrix]
  seed: [0, 1, 2]
