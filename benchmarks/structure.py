"""Runs quality/structure.py."""

from quality.structure import main

if __name__ == "__main__":
    raise SystemExit(main())
