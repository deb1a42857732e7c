"""Code that a few built-in models share. Like them, it is written on public names alone."""
