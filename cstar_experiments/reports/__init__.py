"""Tables and figures from run records. Nothing here imports JAX."""
