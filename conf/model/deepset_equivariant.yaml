name: deepset_equivariant
