"""Runs scorecard/synthetic.py."""

import sys
import warnings
from pathlib import Path

if __name__ == "__main__":
    # Python finds the packages beside a script, and this one alone is a folder further down.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from scorecard.synthetic import main

    warnings.simplefilter("ignore")  # many cases are wrong for their corpus on purpose
    raise SystemExit(main())
