# @package _global_
algebra_name: dihedral_group
algebra:
  _target_: cstar_experiments.algebras.DihedralGroup
  sides: 4
  field: real
