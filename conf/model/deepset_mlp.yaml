name: deepset_mlp
