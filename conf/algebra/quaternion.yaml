# @package _global_
algebra_name: quaternion
algebra:
  _target_: cstar_experiments.algebras.Quaternion
  field: real
