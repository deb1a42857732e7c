"""The fitted posterior: its factors, summaries, draws and simulations."""
