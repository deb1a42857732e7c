"""What each built-in model is for."""

import inspect

import pandas as pd

from topica import models

_COUNTS, _WEIGHTS = "counts", "counts or tf-idf weights"
_FORMULA = "a formula over the metadata (prevalence)"
_KEYWORDS = "a few words for each named topic (keywords)"
_AUTHOR = "counts, usually with an author column (author)"
_MODELS = {
    "LDA": ("A first look at any corpus", _COUNTS),
    "OnlineLDA": ("LDA for documents that arrive over time", _COUNTS),
    "PF": ("Topics where a document's length carries meaning", _COUNTS),
    "CTM": ("Topics that tend to occur together", _COUNTS),
    "ProdLDA": ("Sharp topics, with a fast encoder for new documents", _COUNTS),
    "ETM": (
        "Topics that share strength between similar words",
        "counts; word vectors are optional",
    ),
    "NMF": ("Additive parts, without uncertainty", _WEIGHTS),
    "LSA": ("A signed low-rank embedding", _WEIGHTS),
    "STM": (
        "How covariates shift which topics are used, and their wording",
        f"{_FORMULA}, a group column (content), or both",
    ),
    "DMR": ("LDA in which covariates shift which topics are used", _FORMULA),
    "CPF": ("PF in which covariates shift topics' intensities", _FORMULA),
    "SAGE": ("How groups word the same topics", "a group column (content)"),
    "SeededLDA": ("Measuring topics that you define beforehand", _KEYWORDS),
    "SPF": ("PF with topics that you define beforehand", _KEYWORDS),
    "CSPF": ("How covariates shift topics that you define", f"{_KEYWORDS} and {_FORMULA}"),
    "GSDMM": ("Clustering short texts, one topic each", _COUNTS),
    "DTM": ("How topics' words change over time", "a column of numbers or dates (time)"),
    "NarrativeTM": ("How topics rise and fall along a document", "texts or tokens, in order"),
    "Wordfish": ("Positions on one line, without topics", _AUTHOR),
    "IdealPointTM": ("Authors' positions from their wording of LDA's topics", _AUTHOR),
    "TBIP": ("Authors' positions from their wording of PF's topics", _AUTHOR),
    "STBS": (
        "Authors' positions in each topic, and what predicts them",
        f"{_AUTHOR} and a formula (covariates)",
    ),
    "HDP": ("Topics whose number is inferred", _COUNTS),
    "HLDA": ("A tree of topics, from general to specific", _COUNTS),
    "InfoCTM": ("Topics that two languages share", "two corpora and word pairs (dictionary)"),
}


def list_models() -> pd.DataFrame:
    """The built-in models by name: each one's `purpose`, what it `needs`, and its `settings`."""
    table = pd.DataFrame.from_dict(_MODELS, orient="index", columns=["purpose", "needs"])
    signatures = (inspect.signature(getattr(models, name)) for name in _MODELS)
    table["settings"] = [", ".join(signature.parameters) for signature in signatures]
    return table.rename_axis("model")
