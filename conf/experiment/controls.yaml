# @package _global_
# make controls: Table 2 with partners that bring no new data. See docs/fair.md.
defaults:
  - table2
  - _self_

experiment: controls
grid:
  partition: [disjoint, shared, shuffled]
  seed: [0, 1, 2]
