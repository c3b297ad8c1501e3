# Message passing on plain coordinates, for experiment=nbody.
name: message_mlp
