"""Runs scorecard/real.py."""

from scorecard.real import main

if __name__ == "__main__":
    raise SystemExit(main())
