"""Runs uncertainty/effects.py."""

from uncertainty.effects import main

if __name__ == "__main__":
    main()
