"""Runs speed/user_programs.py."""

from speed.user_programs import main

if __name__ == "__main__":
    main()
