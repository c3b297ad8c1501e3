# @package _global_
algebra_name: block_diagonal
algebra:
  _target_: cstar_experiments.algebras.BlockDiagonal
  blocks: ${blocks}
  field: real
