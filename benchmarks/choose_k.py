"""Runs quality/choose_k.py."""

from quality.choose_k import main

if __name__ == "__main__":
    main()
