"""Runs uncertainty/drift_null.py."""

from uncertainty.drift_null import main

if __name__ == "__main__":
    main()
