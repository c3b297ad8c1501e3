# @package _global_
algebra_name: bicomplex
algebra:
  _target_: cstar_experiments.algebras.Bicomplex
  field: real
