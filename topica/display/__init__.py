"""Text and tables for people to read. Every other layer may use it, and it uses none."""
