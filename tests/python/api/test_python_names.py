"""The Python package's public names, which later releases must keep."""

import dataclasses
import inspect
from pathlib import Path

import redpoll
from redpoll import backend, compute

LIST = Path(__file__).parents[2] / "data/python_names.txt"
BACKEND_NAMES = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def describe_function(name, function):
    """A line for each parameter, so that a new one changes no old line."""
    yield f"{name}()"
    parameters = inspect.signature(function).parameters.values()
    given = [p for p in parameters if p.name != "self" and not p.name.startswith("_")]
    for position, parameter in enumerate(given):
        place = position if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else "keyword"
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name}({place}: {parameter.name}{default})"


def describe_class(name, kind):
    yield from (
        f"{name} derives from {base.__name__}" for base in kind.__bases__ if base is not object
    )
    yield from (f"{name}.{key}" for key in inspect.get_annotations(kind) if key != "_")
    if dataclasses.is_dataclass(kind):
        return
    members = {key: value for key, value in vars(kind).items() if not key.startswith("_")}
    if "__init__" in vars(kind) and "handle" not in inspect.signature(kind).parameters:
        yield from describe_function(name, kind)
    for key, member in members.items():
        if isinstance(member, property):
            yield f"{name}.{key}{' may be set' if member.fset else ''}"
        else:
            yield from describe_function(f"{name}.{key}", getattr(kind, key))


def describe_package():
    for module in redpoll, compute, backend:
        for name in getattr(module, "__all__", BACKEND_NAMES):
            member = getattr(module, name)
            if not inspect.ismodule(member):
                describe = describe_class if inspect.isclass(member) else describe_function
                yield from describe(f"{module.__name__}.{name}", member)


def test_the_names_are_those_of_the_list():
    promised, present = set(LIST.read_text().splitlines()), set(describe_package())
    assert not promised - present, "programs rely on these"
    assert not present - promised, f"add these to {LIST}"
