"""Structure search: merging, deleting and splitting topics."""
