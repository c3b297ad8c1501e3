# @package _global_
algebra_name: matrix
algebra:
  _target_: cstar_experiments.algebras.Matrices
  size: ${submodels}
  field: real
