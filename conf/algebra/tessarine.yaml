# @package _global_
algebra_name: tessarine
algebra:
  _target_: cstar_experiments.algebras.Tessarine
  field: real
