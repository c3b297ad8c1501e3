# @package _global_
algebra_name: complex
algebra:
  _target_: cstar_experiments.algebras.Complex
  field: real
