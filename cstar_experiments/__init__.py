"""Neural networks whose weights are elements of an algebra, and the experiments that test them."""
