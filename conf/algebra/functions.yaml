# @package _global_
# C(Z), for experiment=functions. See docs/more-experiments.md.
algebra_name: functions
algebra:
  _target_: cstar_experiments.algebras.functions.Functions
  terms: ${oc.select:terms,4}
  interval: ${oc.select:interval,[0,1]}
  basis: chebyshev # or cosine
