# @package _global_
# make figure2, figure3, figure6: docs/pictures.md gives the times and results/ the scores.
defaults:
  - override /dataset: photos

experiment: image2d
task: cstar_experiments.tasks.pictures.PictureFitting
init: ${oc.select:derived.init,calibrated} # Standard with dataset.path or a coupling
width: 256
depth: 6
steps: 500
curve_points: 20
resolution: 128
features: 320 # A sine and a cosine for each random frequency
frequency_scale: 10 # Their standard deviation, in cycles per image
grid:
  algebra: [diagonal, matrix]
  seed: [0, 1, 2]
