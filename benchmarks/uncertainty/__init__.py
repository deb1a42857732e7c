"""Whether intervals cover and tests hold their level."""
