"""Runs speed/texts.py."""

from speed.texts import main

if __name__ == "__main__":
    main()
