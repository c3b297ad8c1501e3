# @package _global_
algebra_name: dual
algebra:
  _target_: cstar_experiments.algebras.Dual
  field: real
