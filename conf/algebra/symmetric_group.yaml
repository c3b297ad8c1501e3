# @package _global_
algebra_name: symmetric_group
algebra:
  _target_: cstar_experiments.algebras.SymmetricGroup
  degree: ${oc.select:set_size,3}
  field: real
