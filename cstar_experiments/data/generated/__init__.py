"""Data that is made in code."""
