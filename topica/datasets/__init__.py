"""Generated corpora with answer keys."""

from topica.datasets._council import Council, council

__all__ = ["Council", "council"]
