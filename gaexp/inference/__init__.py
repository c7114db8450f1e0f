"""A trained pipeline, its prediction intervals and its derived outputs."""
