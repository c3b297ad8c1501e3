# @package _global_
# Each layer learns a table of its own.
algebra_name: parametrised
algebra:
  _target_: cstar_experiments.algebras.Parametrised
  dim: 4
  field: real
