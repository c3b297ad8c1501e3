# Five charged particles for experiment=nbody: simulated, or point clouds in an .npz at path.
name: charged
path: null
