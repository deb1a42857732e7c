"""What can be learned from fits: comparison, metrics, consensus and the choice of K."""

from topica.analysis.alignment import align_topics, coverage
from topica.analysis.comparison import compare
from topica.analysis.consensus import ensemble
from topica.analysis.cooccurrence import coherence
from topica.analysis.held_out import perplexity
from topica.analysis.manifest import Manifest, record_fit
from topica.analysis.search import search_k
from topica.analysis.spread import diversity, exclusivity

__all__ = [
    "Manifest",
    "align_topics",
    "coherence",
    "compare",
    "coverage",
    "diversity",
    "ensemble",
    "exclusivity",
    "perplexity",
    "record_fit",
    "search_k",
]
