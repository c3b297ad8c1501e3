# @package _global_
# Your own group's table. See docs/own-algebra.md.
algebra_name: custom_group
algebra:
  _target_: cstar_experiments.algebras.load_algebra
  path: null
  group: true
  field: real
