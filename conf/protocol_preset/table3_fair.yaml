# @package _global_
grid:
  algebra: [diagonal, block_diagonal, matrix, real] # real is a plain MLP per data set
  seed: [0, 1, 2]
