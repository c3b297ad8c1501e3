# @package _global_
grid:
  algebra: [diagonal, matrix, real] # real is one plain MLP on the pooled subsets
