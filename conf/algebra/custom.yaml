# @package _global_
# Your own multiplication table. See docs/own-algebra.md.
algebra_name: custom
algebra:
  _target_: cstar_experiments.algebras.load_algebra
  path: null
  field: real
