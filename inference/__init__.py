"""The driver: it fits any NumPyro program from its trace, and knows no model by name."""
