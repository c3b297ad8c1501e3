# The equivariant graph net, for experiment=nbody.
name: egnn
