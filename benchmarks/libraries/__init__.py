"""Each library's fits. They also run in the peers' environments, which lack our dependencies."""
