"""The implementation of `topica.components`, which lists the public names."""
