"""Sampling, and aligning the labels of its draws."""
