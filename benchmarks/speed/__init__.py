"""Time and memory: beside other libraries, as corpora grow, and for a user's programs."""
