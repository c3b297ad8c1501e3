# @package _global_
# What experiment=sharing means when dataset.group is given. See docs/tables.md.
defaults:
  - /keys/tables@_global_
  - _self_
  - override /dataset: custom
  - override /coupling: auto

experiment: sharing
task: cstar_experiments.tasks.grouped_table.GroupedTable
linear_base: false # It is fitted to all groups, so each baseline would share through it
width: 32
search:
  seed: 1000
  init: [standard]
  lr: [3e-3, 1e-2, 3e-2]

# The nets that all groups share have twice the width, for about as many weights as four hubs.
grid:
  - &arm {algebra: [matrix], coupling: [mixture, hub], linear_base: [false], seed: [0, 1, 2]}
  - {<<: *arm, algebra: [diagonal], coupling: [dense]}
  - {<<: *arm, algebra: [real], coupling: [dense], width: [64]}
  - {<<: *arm, coupling: [indicator, fedavg, fedavg_tuned, trunk], width: [64]}
  - {<<: *arm, coupling: [indicator, hub], linear_base: [true]}
