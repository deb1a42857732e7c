"""Runs quality/panel.py."""

from quality.panel import main

if __name__ == "__main__":
    main()
