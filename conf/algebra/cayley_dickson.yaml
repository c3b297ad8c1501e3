# @package _global_
algebra_name: cayley_dickson
algebra:
  _target_: cstar_experiments.algebras.CayleyDickson
  doublings: 4 # The sedenions
  squares: null # Of each doubling's new unit: -1, 1 or 0; null is -1 for all
  field: real
