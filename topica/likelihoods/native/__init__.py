"""The CPU kernel: C++ behind XLA's custom calls. See docs/kernel.md."""
