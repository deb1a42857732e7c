"""From texts to tokens, and from tokens to a vocabulary."""
