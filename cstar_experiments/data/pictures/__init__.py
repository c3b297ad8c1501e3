"""Picture files, and the sets of pictures that sub-models fit."""
