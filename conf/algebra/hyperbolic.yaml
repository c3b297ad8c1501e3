# @package _global_
algebra_name: hyperbolic
algebra:
  _target_: cstar_experiments.algebras.Hyperbolic
  field: real
