# @package _global_
algebra_name: cyclic_group
algebra:
  _target_: cstar_experiments.algebras.CyclicGroup
  order: 3
  field: real
