"""Runs quality/coherence.py."""

from quality.coherence import main

if __name__ == "__main__":
    main()
