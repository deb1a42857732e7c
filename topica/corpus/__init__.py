"""From files, frames, texts, tokens or counts to a document-term matrix."""

from topica.corpus.corpus import Corpus

__all__ = ["Corpus"]
