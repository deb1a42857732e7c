"""Topic models as NumPyro programs, fitted by one driver on JAX.

Names load on first use, so importing the package costs nothing and starts no JAX back end.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from topica import datasets as datasets
    from topica import plots as plots
    from topica import testing as testing
    from topica.analysis import Manifest as Manifest
    from topica.analysis import align_topics as align_topics
    from topica.analysis import coherence as coherence
    from topica.analysis import compare as compare
    from topica.analysis import coverage as coverage
    from topica.analysis import diversity as diversity
    from topica.analysis import ensemble as ensemble
    from topica.analysis import exclusivity as exclusivity
    from topica.analysis import perplexity as perplexity
    from topica.analysis import record_fit as record_fit
    from topica.analysis import search_k as search_k
    from topica.analysis.effects import estimate_effect as estimate_effect
    from topica.corpus import Corpus as Corpus
    from topica.corpus.storage.disk import DiskCorpus as DiskCorpus
    from topica.fitted.fit import Fit as Fit
    from topica.fitted.model import Model as Model
    from topica.fitted.topics import Topics as Topics
    from topica.inference.runtime.hosts import join_cluster as join_cluster
    from topica.likelihoods import Admixture as Admixture
    from topica.likelihoods import GaussianFactors as GaussianFactors
    from topica.likelihoods import Likelihood as Likelihood
    from topica.likelihoods import Mixture as Mixture
    from topica.likelihoods import PoissonFactors as PoissonFactors
    from topica.likelihoods.paths import PathMixture as PathMixture
    from topica.models import CPF as CPF
    from topica.models import CSPF as CSPF
    from topica.models import CTM as CTM
    from topica.models import DMR as DMR
    from topica.models import DTM as DTM
    from topica.models import ETM as ETM
    from topica.models import GSDMM as GSDMM
    from topica.models import HDP as HDP
    from topica.models import HLDA as HLDA
    from topica.models import LDA as LDA
    from topica.models import LSA as LSA
    from topica.models import NMF as NMF
    from topica.models import PF as PF
    from topica.models import SAGE as SAGE
    from topica.models import SPF as SPF
    from topica.models import STBS as STBS
    from topica.models import STM as STM
    from topica.models import TBIP as TBIP
    from topica.models import IdealPointTM as IdealPointTM
    from topica.models import InfoCTM as InfoCTM
    from topica.models import NarrativeTM as NarrativeTM
    from topica.models import OnlineLDA as OnlineLDA
    from topica.models import ProdLDA as ProdLDA
    from topica.models import SeededLDA as SeededLDA
    from topica.models import Wordfish as Wordfish
    from topica.models.catalog import list_models as list_models
    from topica.models.loading import load as load
    from topica.reports.page import Report as Report
    from topica.reports.tables import export as export

__version__ = "0.2.0"

_EXPORTS = {
    "topica.corpus": ["Corpus"],
    "topica.likelihoods": [
        "Admixture",
        "GaussianFactors",
        "Likelihood",
        "Mixture",
        "PoissonFactors",
    ],
    "topica.corpus.storage.disk": ["DiskCorpus"],
    "topica.likelihoods.paths": ["PathMixture"],
    "topica.inference.runtime.hosts": ["join_cluster"],
    "topica.fitted.model": ["Model"],
    "topica.fitted.fit": ["Fit"],
    "topica.fitted.topics": ["Topics"],
    "topica.models": [
        "CPF",
        "CSPF",
        "CTM",
        "DMR",
        "DTM",
        "ETM",
        "GSDMM",
        "HDP",
        "HLDA",
        "IdealPointTM",
        "InfoCTM",
        "LDA",
        "LSA",
        "NMF",
        "NarrativeTM",
        "OnlineLDA",
        "PF",
        "ProdLDA",
        "SAGE",
        "SPF",
        "STBS",
        "STM",
        "SeededLDA",
        "TBIP",
        "Wordfish",
    ],
    "topica.models.catalog": ["list_models"],
    "topica.reports.page": ["Report"],
    "topica.reports.tables": ["export"],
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
_SUBMODULES = ("datasets", "plots", "testing")
__all__ = sorted([*_MODULE_OF, *_SUBMODULES])


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"topica.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'topica' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
