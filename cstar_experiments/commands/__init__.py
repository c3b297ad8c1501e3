"""Commands that work on algebras and finished runs."""
