# @package _global_
# make demo: under a minute on two cores, with no download. Both nets score about 0.95.
experiment: demo
width: 32
lr: 3e-3
epochs: 60
grid:
  algebra: [diagonal, matrix]
  seed: [0, 1, 2]
