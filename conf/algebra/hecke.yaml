# @package _global_
# The maps on functions of `order` members of a set that commute with permutations of the set.
algebra_name: hecke
algebra:
  _target_: cstar_experiments.algebras.Hecke
  order: 2
