"""Runs scorecard/page.py."""

from scorecard.page import main

if __name__ == "__main__":
    main()
