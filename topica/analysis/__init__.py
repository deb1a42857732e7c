"""What can be learned from fits: comparison, metrics, consensus and the choice of K."""

from topica.analysis.alignment import align_topics, coverage
from topica.analysis.comparison import compare
from topica.analysis.consensus import ensemble
from topica.analysis.cooccurrence import coherence
from topica.analysis.held_out import perplexity
from topica.analysis.intrusion import intrusion_tasks, score_intrusion
from topica.analysis.manifest import Manifest, record_fit
from topica.analysis.residuals import check_residuals
from topica.analysis.search import search_k
from topica.analysis.sheets import coding_sheet
from topica.analysis.spread import diversity, exclusivity

__all__ = [
    "Manifest",
    "align_topics",
    "check_residuals",
    "coding_sheet",
    "coherence",
    "compare",
    "coverage",
    "diversity",
    "ensemble",
    "exclusivity",
    "intrusion_tasks",
    "perplexity",
    "record_fit",
    "score_intrusion",
    "search_k",
]
