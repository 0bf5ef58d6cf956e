"""Fake drivers, and fake trees of a system's files. tests/c/fakes/fake.h lists the faults."""

import json
import os
from pathlib import Path

BOARDS = json.loads((Path(__file__).parents[1] / "data/device_limits.json").read_text())["boards"]
SUBGROUP_BITS = [
    "basic",
    "vote",
    "arithmetic",
    "ballot",
    "shuffle",
    "shuffle_relative",
    "clustered",
    "quad",
]


def real_vulkan_library():
    manifest = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    return json.loads(manifest.read_text())["ICD"]["library_path"]


class Machine:
    """A machine that has nothing until a test adds it. `environment` shows it to a program."""

    def __init__(self, build, folder):
        self.build, self.root = build, folder / "root"
        self.environment = os.environ | {
            "REDPOLL_DOCTOR_ROOT": str(self.root),
            "REDPOLL_QUIRKS": "",
            "REDPOLL_VALIDATE": "0",
            "VK_DRIVER_FILES": str(self.root / "vulkan"),
            "OCL_ICD_VENDORS": str(self.root / "opencl"),
            "FAKE_VULKAN_LIBRARY": real_vulkan_library(),
            "NODEVICE_SELECT": "1",
        }
        for name in ("SSH_CONNECTION", "KUBERNETES_SERVICE_HOST"):
            self.environment.pop(name, None)

    def write(self, name, contents=""):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def library(self, api, name):
        return self.write(name, (self.build / f"tests/c/fakes/libfake_{api}.so").read_bytes())

    def manifest(self, api, name, library):
        if api == "opencl":
            return self.write(f"opencl/{name}.icd", f"{library}\n")
        driver = {"library_path": str(library), "api_version": "1.3.0"}
        text = json.dumps({"file_format_version": "1.0.0", "ICD": driver})
        return self.write(f"vulkan/{name}.json", text)

    def driver(self, api, fault):
        """Installs a driver with its manifest, and returns the library."""
        library = self.library(api, f"{api}-drivers/{fault}.so")
        self.manifest(api, fault, library)
        return library

    def opencl_library(self, fault):
        """Puts a library with this fault around the system's own OpenCL."""
        library = self.library("opencl", f"opencl-drivers/{fault}.so")
        self.environment["REDPOLL_OPENCL_LIBRARY"] = str(library)
        self.environment.pop("OCL_ICD_VENDORS", None)

    def become(self, name, **changes):
        """Has the driver and the validation layer hold every call against a board's limits."""
        board = BOARDS[name] | changes
        if board["api"] == "vulkan":
            self.driver("vulkan", "board")
        else:
            self.opencl_library("board")
        values = {key: value for key, value in board.items() if isinstance(value, int)}
        for key in ("max_workgroup_size", "max_workgroup_count"):
            values |= {f"{key}_{axis}": size for axis, size in enumerate(board.get(key, []))}
        operations = board.get("subgroup_ops", [])
        values["subgroup_ops"] = sum((op in operations) << i for i, op in enumerate(SUBGROUP_BITS))
        values["api_minor"] = board["api_version"].split(".")[1]
        values["is_incoherent"] = is_incoherent(board)
        self.environment |= {f"BOARD_{key}": str(int(value)) for key, value in values.items()}
        self.environment |= {"REDPOLL_VALIDATE": "1", "REDPOLL_DEVICE_PROFILE": name}
        return board["api"]


def is_incoherent(board):
    types = board.get("memory_types", [])
    return any("VISIBLE" in flags and "COHERENT" not in flags for flags in types)
