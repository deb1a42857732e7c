"""Runs libraries/worker.py, under whichever interpreter `harness.run` chose."""

import sys
from pathlib import Path

from libraries.worker import serve

if __name__ == "__main__":
    serve([Path(name) for name in sys.argv[1:]])
