"""Runs uncertainty/calibration.py."""

from uncertainty.calibration import main

if __name__ == "__main__":
    main()
