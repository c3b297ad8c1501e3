"""Flax layers and models over any algebra."""
