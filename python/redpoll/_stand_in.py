"""What the modules share that stand in for another runtime's package."""

import os
import runpy
import sys
from collections.abc import Callable, Mapping
from types import ModuleType


def chosen_device() -> str:
    """A program written for another runtime cannot name a device, so the environment does."""
    return os.environ.get("REDPOLL_DEVICE") or "auto"


def register(modules: Mapping[str, ModuleType]) -> None:
    """Makes `import NAME` give each of the modules."""
    for name, module in modules.items():
        if sys.modules.get(name, module) is not module:
            raise RuntimeError(
                f"the real {name} is already imported: call install() before any other import"
            )
    sys.modules.update(modules)


def run_program(package: str, install: Callable[[], None]) -> None:
    """Runs the script or the module that the command line names, as `python` itself would."""
    arguments = sys.argv[1:]
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(f"usage: python -m {package} (SCRIPT | -m MODULE) [ARGUMENT...]")
    if is_module:
        install()
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    if not os.path.exists(sys.argv[0]):
        sys.exit(f"{package}: there is no script {sys.argv[0]!r}")
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    install()
    runpy.run_path(sys.argv[0], run_name="__main__")
