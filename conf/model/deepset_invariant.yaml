name: deepset_invariant
