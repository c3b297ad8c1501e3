# @package _global_
algebra_name: diagonal
algebra:
  _target_: cstar_experiments.algebras.Diagonal
  size: ${submodels}
  field: real
