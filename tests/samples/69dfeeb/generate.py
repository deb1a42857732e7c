"""How these samples were saved. It needs commit 69dfeeb, and they are never saved again.

With that commit checked out in RELEASE, and from the root of this tree:

    PYTHONPATH=RELEASE:. python tests/samples/69dfeeb/generate.py
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import topica
from tests import roster
from tests.release import cases, surface
from tests.release.cases import SAMPLES, corpus, plain


def write(name, value):
    (path := SAMPLES / f"{name}.json").parent.mkdir(exist_ok=True)
    lines = [f"{json.dumps(k)}: {json.dumps(x, allow_nan=False)}" for k, x in value.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def write_corpus(name, texts, metadata):
    write(f"corpora/{name}", plain({"texts": texts, "metadata": metadata}))


def save_corpora():
    def joined(source):
        rows = source.counts.toarray().astype(int)
        return [" ".join(np.repeat(source.vocabulary, row)) for row in rows]

    foreign = roster.planted(1, [word[::-1] + "o" for word in roster.WORDS])
    small = {"mixed": roster.MIXED, "pure": roster.PURE, "even": roster.EVEN, "foreign": foreign}
    for name, source in small.items():
        write_corpus(name, joined(source), source.metadata.to_dict("list"))
    council = topica.datasets.council(80)
    table = council.documents
    dates = pd.date_range("2020-12-20", periods=20).repeat(4)  # across the turn of a year
    write_corpus("texts", table["text"].array, {"party": ["left", "right"] * 40, "date": dates})
    write_corpus("council", joined(council.corpus), {"row": range(len(council.corpus))})
    topica.DiskCorpus.write(corpus("council"), SAMPLES / "corpora" / "disk")
    # 1,500 authors x 3 topics x 1,920 words x 4 bytes is over one block's 32 MiB of topics.
    rng = np.random.default_rng(0)
    ids = 640 * (np.arange(1500) % 3)[:, None] + rng.integers(640, size=(1500, 12))
    write_corpus("wide", [" ".join(map(str, row)) for row in ids], {"author": range(1500)})


def fits():
    names = {id(roster.PURE): "pure", id(roster.EVEN): "even", id(roster.BILINGUAL): "bilingual"}
    rows = {name: (model, names.get(id(c), "mixed")) for name, (model, c) in roster.ROSTER.items()}
    vectors = dict(zip(roster.WORDS, np.random.default_rng(0).normal(size=(15, 4)), strict=True))
    rows |= {
        "LDA-texts": (topica.LDA(3), "texts"),
        "NMF-kl": (topica.NMF(3, loss="kl"), "mixed"),
        "ETM-embeddings": (topica.ETM(3, embeddings=vectors), "mixed"),
        "DTM-quarters": (topica.DTM(2, time="date", period="quarter"), "texts"),
        "DTM-weeks": (topica.DTM(2, time="date", period="week"), "texts"),
        "DMR-spline": (topica.DMR(3, prevalence="~ party + s(date, df=4)"), "texts"),
        "program": (topica.Model(cases.supervised, 3, settings={"eta": 0.2}), "mixed"),
        "guide-and-adapter": (cases.PROGRAMS["guide-and-adapter"], "mixed"),
    }
    for name, (model, source) in rows.items():
        yield name, source, model.fit(corpus(source))
    sizes = {"num_warmup": 100, "num_samples": 20, "num_chains": 2}
    yield "nuts", "mixed", topica.LDA(3).fit(corpus("mixed"), method="nuts", **sizes)
    online = topica.OnlineLDA(3).fit(corpus("mixed")).partial_fit(corpus("even"))
    online.topic_names = ["first", "second", "third"]
    yield "partial-fit", "mixed", online


def save_fits():
    (SAMPLES / "fits").mkdir()
    for name, source, fit in fits():
        fit.save(path := SAMPLES / "fits" / f"{name}.topica")
        fit, results = topica.load(path, cases.PROGRAMS.get(name)), {}
        for result, get in cases.RESULTS.items():
            if hasattr(type(fit), result):
                try:
                    results[result] = get(fit)
                except (AttributeError, TypeError, ValueError) as error:  # Wordfish has no topics
                    print(f"{name} has no {result}: {error}")
        expected = {"corpus": source, "results": results, "settings": cases.settings(fit)}
        expected |= {"spreads": cases.spreads(fit), "applied": cases.applied(fit, source)}
        if name == "nuts":
            expected["chains"] = fit.to_arviz().posterior["topic_word"].to_numpy()
        if name == "partial-fit":
            expected["continued"] = fit.partial_fit(corpus("pure")).topic_word
        write(f"fits/{name}", plain(expected))


def save_checkpoints():
    (SAMPLES / "checkpoints").mkdir()
    for name, (model, source, stop, end, options) in cases.CHECKPOINTS.items():
        path = SAMPLES / "checkpoints" / f"{name}.npz"
        model.fit(corpus(source), max_passes=stop, checkpoint=path, **options)
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copy(path, folder)
            fit = model.fit(corpus(source), max_passes=end, checkpoint=copy, **options)
        expected = {"topic_word": fit.topic_word, "doc_topic": fit.doc_topic[:30]}
        objectives = {"objectives": fit.history["objective"].tolist()}  # to the last bit
        write(f"checkpoints/{name}", objectives | plain(expected))


if __name__ == "__main__":
    git = ["git", "-C", Path(topica.__file__).parent, "rev-parse", "HEAD"]
    if not subprocess.check_output(git, text=True).startswith("69dfeeb"):
        raise SystemExit("topica must be imported from commit 69dfeeb")
    save_corpora()
    save_checkpoints()
    save_fits()
    write("surface", surface.describe(Path(topica.__file__).parents[1] / "docs" / "reference.md"))
