"""Topic models as NumPyro programs, fitted by one driver on JAX.

Names load on first use, so importing the package costs nothing and starts no JAX back end.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from topica import datasets as datasets
    from topica.corpus import Corpus as Corpus

__version__ = "0.1.0"

_EXPORTS = {
    "topica.corpus": ["Corpus"],
    "topica.likelihoods": ["Admixture", "GaussianFactors", "Mixture", "PoissonFactors"],
    "topica.fitted.model": ["Model"],
    "topica.fitted.fit": ["Fit"],
    "topica.fitted.topics": ["Topics"],
    "topica.models": ["CTM", "LDA", "LSA", "NMF", "PF", "ProdLDA"],
    "topica.models.loading": ["load"],
    "topica.analysis": [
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
    ],
    "topica.analysis.effects": ["estimate_effect"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted([*_MODULE_OF, "datasets"])


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("topica.datasets")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'topica' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
