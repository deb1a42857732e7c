"""Runs speed/scale.py."""

from speed.scale import main

if __name__ == "__main__":
    raise SystemExit(main())
