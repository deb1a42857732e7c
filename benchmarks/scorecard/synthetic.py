"""What each model recovers from the planted council corpora. See docs/comparison.md."""

import argparse
from pathlib import Path

import numpy as np

import harness
from libraries import model_fits
from libraries.worker import Record
from scorecard.axes import AXES, Case, spread

RESULTS = Path(__file__).resolve().parents[1] / "results" / "synthetic.json"
KEYS = ("axis", "case", "hard", "library")

COLUMNS: list[harness.Column] = [
    ("Axis", "axis", str),
    ("Model", "case", str),
    ("Library", "library", str),
    ("Measure", "measure", str),
    ("Mean", "mean", "{:.3f}".format),
    ("SD", "sd", "{:.3f}".format),
    ("Floor", "floor", "{:.3g}".format),
]


def run_case(case: Case, library: str, args: argparse.Namespace) -> Record:
    """Each measure's value for each seed, which draws the corpus and starts the fit."""
    keys, tasks = zip(*(case.inputs(seed, args.hard) for seed in args.seeds), strict=True)
    for task in tasks:
        task["implementation"] = library
        if library == "rust":
            task["settings"] = task["settings"] | case.rust
        else:
            task["function"] = model_fits.ours
    fits = harness.run_untimed(list(tasks), args.rust_python if library == "rust" else None)
    if problems := [record for record, arrays in fits if not arrays]:
        return problems[0]
    values = {
        m.name: [round(m.score(k, fit), 4) for k, (_, fit) in zip(keys, fits, strict=True)]
        for m in case.measures
    }
    about = {"versions": fits[0][0]["versions"], "iterations": tasks[0].get("iterations")}
    return {"status": "ok", "seeds": args.seeds, "values": values, **about}


def show(case: Case, record: Record) -> bool:
    """Print a case's rows, and return whether all is well."""
    if record["status"] != "ok":
        print(harness.table_row(COLUMNS, record), flush=True)
        return False
    passed = True
    for measure in case.measures:
        values = record["values"][measure.name]
        row = {"measure": measure.name, "mean": np.mean(values), "sd": spread(values)}
        if record["library"] == "topica" and not record["hard"]:
            passes = measure.passes(row["mean"], hard=False)
            row |= {"floor": measure.floor, "notes": "" if passes else "MISSES ITS FLOOR"}
            passed &= passes
        print(harness.table_row(COLUMNS, record | row), flush=True)
    return passed


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("axes", nargs="*", metavar="AXIS", help=f"default: all of {', '.join(AXES)}")
    add("--rust", action="store_true", help="run the Rust topica too")
    add("--rust-only", action="store_true", help="run the Rust topica alone")
    add("--hard", action="store_true", help="the hard setting, which has no floors")
    add("--models", nargs="+", metavar="MODEL", help="only these models")
    add("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    add("--json", type=Path, default=RESULTS, metavar="FILE", help="merge the results into this")
    harness.add_interpreter(parser, "rust")
    args = parser.parse_args(argv)
    if unknown := [name for name in args.axes if name not in AXES]:
        parser.error(f"no axis named {unknown[0]!r}: choose from {', '.join(AXES)}")
    libraries = ["rust"] if args.rust_only else ["topica", "rust"] if args.rust else ["topica"]
    if "rust" in libraries and not args.rust_python:
        parser.error("set TOPICA_RUST_PYTHON, as docs/benchmarks.md describes")
    cases = [(axis, case) for axis in args.axes or AXES for case in AXES[axis]]
    if not (cases := [(a, c) for a, c in cases if c.model in (args.models or [c.model])]):
        parser.error(f"none of those axes has {' or '.join(args.models)}")

    print(harness.table_head(COLUMNS), flush=True)
    passed = True
    for axis, case in cases:
        for library in libraries:
            if library == "topica" or case.rust is not None:
                record = dict(zip(KEYS, (axis, case.name, args.hard, library), strict=True))
                record |= run_case(case, library, args)
                harness.merge_results(args.json, [record], KEYS)
                passed &= show(case, record)
    return int(not passed)
