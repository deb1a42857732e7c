"""The model zoo: one file a model, each a NumPyro program on the public `topica.Model`."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

_FILES = {
    "CTM": "ctm",
    "LDA": "lda",
    "LSA": "lsa",
    "NMF": "nmf",
    "PF": "pf",
    "ProdLDA": "prodlda",
    "STM": "stm",
    "DMR": "dmr",
    "SAGE": "sage",
    "CPF": "cpf",
    "SPF": "spf",
    "CSPF": "cspf",
    "SeededLDA": "seeded_lda",
    "DTM": "dtm",
    "NarrativeTM": "narrative",
    "Wordfish": "wordfish",
    "IdealPointTM": "ideal_point",
    "TBIP": "tbip",
    "STBS": "stbs",
    "GSDMM": "gsdmm",
    "HDP": "hdp",
    "HLDA": "hlda",
    "ETM": "etm",
    "InfoCTM": "infoctm",
}
__all__ = [name for name, file in sorted(_FILES.items()) if find_spec(f"topica.models.{file}")]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'topica.models' has no attribute {name!r}")
    return getattr(import_module(f"topica.models.{_FILES[name]}"), name)
