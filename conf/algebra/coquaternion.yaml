# @package _global_
algebra_name: coquaternion
algebra:
  _target_: cstar_experiments.algebras.Coquaternion
  field: real
