# @package _global_
# Commutative operators on L², for experiment=operators. See docs/operators.md.
algebra_name: multiplication_operators
algebra:
  _target_: cstar_experiments.algebras.operators.MultiplicationOperators
  terms: ${oc.select:terms,16}
  interval: ${oc.select:interval,[0,1]}
  basis: chebyshev # or cosine
