"""`python -m topica`."""

import sys

from topica.cli import main

if __name__ == "__main__":
    sys.exit(main())
