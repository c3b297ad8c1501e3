# @package _global_
algebra_name: circulant
algebra:
  _target_: cstar_experiments.algebras.Circulant
  size: ${submodels}
  field: real
