# @package _global_
algebra_name: clifford
algebra:
  _target_: cstar_experiments.algebras.Clifford
  p: 3 # Generators that square to 1
  q: 0 # To -1
  r: 0 # To 0
  field: real
