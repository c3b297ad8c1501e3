# Meshes or posed views in data_dir/chairs. Without that folder, simple_chairs.
name: chairs
path: null
