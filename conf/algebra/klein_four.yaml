# @package _global_
algebra_name: klein_four
algebra:
  _target_: cstar_experiments.algebras.KleinFour
  field: real
