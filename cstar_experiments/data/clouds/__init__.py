"""Point clouds with scalar and vector features: reading them, and scaling them for a net."""
