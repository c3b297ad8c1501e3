# @package _global_
# Multiplication plus an integral kernel, for experiment=operators. See docs/operators.md.
algebra_name: integral_operators
algebra:
  _target_: cstar_experiments.algebras.operators.IntegralOperators
  terms: ${oc.select:terms,16}
  interval: ${oc.select:interval,[0,1]}
  basis: chebyshev # or cosine
