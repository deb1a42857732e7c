"""Variational inference: coordinate ascent with its updates, and black-box SVI."""
