"""Files to arrays, and the checks on them."""
