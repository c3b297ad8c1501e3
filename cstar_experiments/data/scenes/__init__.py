"""Objects in 3D: posed pictures, their cameras, and meshes to photograph."""
