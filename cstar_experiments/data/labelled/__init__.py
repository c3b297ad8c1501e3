"""Examples with classes or values: reading, splitting and encoding them."""
