# @package _global_
# make shared-pictures: docs/couplings.md gives the time and results/ the scores.
defaults:
  - image2d
  - override /dataset: ukiyoe
  - override /coupling: auto
  - _self_

experiment: shared_pictures
submodels: 20
widths: {matrix: 256, diagonal: 97} # The separate nets have at least the hubs' parameters in all
width: ${oc.select:widths.${algebra_name},256}
init: standard
lr: 3e-3
curve_points: 10
search:
  seed: 1000
  init: [standard]
  lr: [3e-3, 1e-2, 3e-2]
