"""Runs speed/release.py."""

from speed.release import main

if __name__ == "__main__":
    raise SystemExit(main())
