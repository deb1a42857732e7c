"""Every name, parameter and flag of the release is still there. Additions are welcome."""

import inspect

import pytest

from tests.release import cases, surface

RELEASED = cases.read("surface")
COMMANDS = [key for key in RELEASED if key.startswith("$")]


def broken(then, now):
    """Why a call that fitted the parameters `then` may fail with `now`; empty if none can."""

    def parsed(text):
        names = [name.strip() for name in text[1:-1].split(",") if name.strip()]
        end = next((i for i, name in enumerate(names) if name[0] == "*"), len(names))
        start = names.index("/") if "/" in names else 0
        stars = {name.count("*") for name in names if name[0] == "*" and name != "*"}
        named = {n.rstrip("="): n.endswith("=") for n in names if n[0] not in "*/"}
        positional = [name.rstrip("=") for name in names[:end] if name != "/"]
        return named, positional, set(positional[:start]), stars

    (old, old_order, old_only, old_stars), (new, order, only, stars) = parsed(then), parsed(now)
    faults = [f"{name} is gone" for name in old if name not in new]
    faults += [f"{name} is now required" for name in new if not new[name] and old.get(name, True)]
    faults += [f"{name} is now positional-only" for name in (only - old_only) & set(old)]
    faults += [f"{'*' * count} is gone" for count in old_stars - stars]
    if (order if 1 in old_stars else order[: len(old_order)]) != old_order:
        faults.append(f"the positional order was {old_order}")
    return faults


@pytest.mark.parametrize("path", [key for key in RELEASED if key not in COMMANDS])
def test_a_name_is_kept(path):
    released, value = RELEASED[path], surface.resolve(path)
    if "exports" in released:
        assert set(released["exports"]) <= set(value.__all__)
    if "call" in released:
        assert not broken(released["call"], f"({surface.parameters(value)})")
    for name, then in released.get("members", {}).items():
        inspect.getattr_static(value, name)
        now = surface.member(value, name)
        if then == "settable":
            assert now == then or name in vars(value), f"{name} cannot be set"
        elif then:
            assert now and now != "settable", f"{name} is no longer a method"
            assert not broken(then, now), name
        else:
            assert now in (None, "settable"), f"{name} has become a method"


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_is_kept(line):
    then, now = RELEASED[line], surface.command(line[2:])
    assert set(then["commands"]) <= set(now["commands"])
    names = [[name for name, _ in x["arguments"]] for x in (then, now)]
    assert names[1][: len(names[0])] == names[0]
    for flag, was in then["flags"].items():
        assert now["flags"].get(flag) in (was, was.replace("required", "optional")), flag

    def required(listed):
        pairs = [*listed["arguments"], *listed["flags"].items()]
        return {name for name, need in pairs if need.startswith("required")}

    assert required(now) <= required(then)


@pytest.mark.parametrize(
    ("now", "kept"),
    [
        ("(a, b=, *, c=)", True),
        ("(a=, b=, new=, *, other=, c=)", True),
        ("(a, b=, c=)", True),
        ("(a, b=)", False),
        ("(a, b, *, c=)", False),
        ("(a, new=, b=, *, c=)", False),
        ("(a, *, b=, c=)", False),
        ("(a, /, b=, *, c=)", False),
        ("(a, b=, *, new, c=)", False),
    ],
)
def test_only_additions_pass(now, kept):
    assert kept == (not broken("(a, b=, *, c=)", now))
