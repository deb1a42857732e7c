"""The public surface as plain data. The release's own is in tests/samples/69dfeeb/surface.json."""

import contextlib
import inspect
import io
import re
from functools import cache
from importlib import import_module

import numpy as np

import topica
from tests.release import cases
from topica.cli import main

SUBMODULES = "datasets", "plots", "testing"


def _fit(name="LDA"):
    return topica.load(cases.SAMPLES / "fits" / f"{name}.topica")


def _docs():
    seen = []

    def program(docs, num_topics, eta):
        seen.append(docs)
        cases.supervised(docs, num_topics, eta)

    topica.load(cases.SAMPLES / "fits" / "program.topica", program)  # which traces it
    return seen[0]


def _search():
    return topica.search_k(cases.corpus("mixed"), [2, 3], topica.LSA(2))


_FACTORS = np.full((1, 2), 0.5), np.full((2, 4), 0.25)
# Objects that users are handed, with the attributes that only an instance has.
EXAMPLES = {
    "a Corpus": lambda: cases.corpus("mixed"),
    "a DiskCorpus": lambda: cases.corpus("disk"),
    "a Model": lambda: topica.Model(cases.renamed),
    "a Fit": _fit,
    "a Fit's part": lambda: _fit("InfoCTM")["en"],
    "a Report": lambda: _fit().report(),
    "an Admixture": lambda: topica.Admixture(*_FACTORS),
    "a Mixture": lambda: topica.Mixture(*_FACTORS),
    "a PoissonFactors": lambda: topica.PoissonFactors(*_FACTORS),
    "a GaussianFactors": lambda: topica.GaussianFactors(*_FACTORS, 1.0),
    "a program's docs": _docs,
    "align_topics()": lambda: topica.align_topics(_fit(), _fit("PF")),
    "compare()": lambda: topica.compare(_fit(), _fit("PF")),
    "council()": lambda: topica.datasets.council(20),
    "coverage()": lambda: topica.coverage(_fit(), _fit("PF")),
    "ensemble()": lambda: topica.ensemble([_fit(), _fit("PF")]),
    "estimate_effect()": lambda: topica.estimate_effect(_fit("DMR"), "~ party"),
    "record_fit()": lambda: topica.record_fit(_fit(), cases.corpus("mixed")),
    "search_k()": _search,
}


def resolve(path):
    """The object at a dotted path such as ``topica.STM.result_type``, or one of `EXAMPLES`."""
    if path in EXAMPLES:
        return EXAMPLES[path]()
    value, names = topica, path.split(".")
    for i, name in enumerate(names[1:], 2):
        if inspect.ismodule(value) and not hasattr(value, name):
            import_module(".".join(names[:i]))
        value = getattr(value, name)
    return value


def parameters(function):
    """As a `def` lists them, without annotations, and with a bare "=" for each default."""
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(bare))[1:-1].replace("Ellipsis", "")


def member(owner, name):
    """A method's parameters as its caller sees them, "settable" for such a property, or None."""
    kind = owner if inspect.isclass(owner) else type(owner)
    static = inspect.getattr_static(kind, name, None)
    if isinstance(static, property):
        return "settable" if static.fset else None
    if isinstance(static, classmethod | staticmethod):
        return f"({parameters(getattr(kind, name))})"
    return f"({parameters(static.__get__(object()))})" if inspect.isfunction(static) else None


def _members(owner):
    """Those that topica defines: what a likelihood inherits from NumPyro is NumPyro's to keep."""
    kind = owner if inspect.isclass(owner) else type(owner)
    own = [base for base in kind.__mro__ if base.__module__.startswith("topica.")]
    names = {name for base in own for name in vars(base)} | set(vars(owner))
    names -= {"pytree_aux_fields", "pytree_data_fields"}
    special = "__getitem__", "__len__", "__sklearn_clone__", "_repr_html_"
    return {n: member(owner, n) for n in sorted(names) if n[0] != "_" or n in special}


@cache
def command(line):
    """What ``topica LINE --help`` lists: commands, arguments, and flags with their values."""
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        assert main([*line.split(), "--help"]) == 0
    listed = {"Arguments": [], "Options": [], "Commands": []}
    for title, body in re.findall(r"^(\w+):\n((?:  .*\n)+)", shown.getvalue(), re.M):
        listed[title] = re.findall(r"^  (\S.*?)(?:  |$)(.*(?:\n   .*)*)", body, re.M)

    def need(text):
        return "required" if re.search(r"[\[;]\s*required\]", text) else "optional"

    flags = {}
    for spelling, text in listed["Options"]:
        words = [word.rstrip(",") for word in spelling.split() if word != "/"]
        kind = "switch" if all(word[0] == "-" for word in words) else "value"
        flags |= {word: f"{need(text)} {kind}" for word in words if word[0] == "-"}
    return {
        "commands": [name for name, _ in listed["Commands"]],
        "arguments": [[name.split()[0], need(text)] for name, text in listed["Arguments"]],
        "flags": flags,
    }


def describe(reference):
    """The whole surface. `reference` is the manual's page that lists the documented classes."""
    modules = {"topica": topica} | {f"topica.{n}": getattr(topica, n) for n in SUBMODULES}
    exported = [f"{path}.{name}" for path, module in modules.items() for name in module.__all__]
    models = topica.models.__all__
    paths = exported + re.findall(r"^::: (\S+)", reference.read_text("utf-8"), re.M)
    paths += [f"topica.{name}.result_type" for name in models]
    described = {}
    for path in dict.fromkeys([*paths, *EXAMPLES]):
        value = resolve(path)
        described[path] = entry = {}
        if inspect.ismodule(value):
            entry["exports"] = value.__all__
        elif not inspect.isfunction(value):
            entry["members"] = _members(value)
        # The other classes are results, which only topica constructs.
        results = topica.Corpus, topica.Fit, topica.datasets.Council
        if path in exported and callable(value) and value not in results:
            entry["call"] = f"({parameters(value)})"
    described["topica"] = {"exports": topica.__all__}
    lines = ["", *command("")["commands"], *(f"fit --model {name}" for name in models)]
    return described | {f"$ {line}": command(line) for line in lines}
