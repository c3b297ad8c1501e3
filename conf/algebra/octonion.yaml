# @package _global_
algebra_name: octonion
algebra:
  _target_: cstar_experiments.algebras.Octonion
  field: real
