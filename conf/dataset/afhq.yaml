# Images in data_dir/afhq; docs/pictures.md says where to get them.
name: afhq
path: null
