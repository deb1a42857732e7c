"""Runs speed/peers.py."""

from speed.peers import main

if __name__ == "__main__":
    raise SystemExit(main())
