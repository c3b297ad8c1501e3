# @package _global_
algebra_name: direct_product
algebra:
  _target_: cstar_experiments.algebras.DirectProduct
  factors: [C2, C4] # Cyclic Cn, dihedral Dn or symmetric Sn
  field: real
