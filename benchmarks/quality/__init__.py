"""Whether fits and their scores find the right topics, structure and number of topics."""
