# @package _global_
algebra_name: real
algebra:
  _target_: cstar_experiments.algebras.Real
  field: real
