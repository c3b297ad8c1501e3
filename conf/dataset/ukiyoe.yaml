# Images in data_dir/ukiyoe; docs/pictures.md says where to get them.
name: ukiyoe
path: null
