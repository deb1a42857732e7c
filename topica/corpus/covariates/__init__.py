"""Metadata columns and formulas as arrays, frozen at fit."""
