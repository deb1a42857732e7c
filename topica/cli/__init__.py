"""The `topica` command. Its modules import the library late, so that `--help` is instant."""

from topica.cli.app import main

__all__ = ["main"]
