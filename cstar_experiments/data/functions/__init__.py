"""Pairs of functions on an interval or a rectangle: their files, their grids and their gaps."""
