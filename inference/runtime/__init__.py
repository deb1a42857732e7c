"""Compilation, devices, hosts and memory."""
