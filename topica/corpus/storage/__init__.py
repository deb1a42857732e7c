"""Corpora, tables and arrays on disk."""
