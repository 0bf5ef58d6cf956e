"""Holds the library's binary interface to the list in tests/data/abi.txt.

    scripts/abi.py check [BUILD]     fails unless the list is exactly the interface
    scripts/abi.py update [BUILD]    rewrites the list, unless that would break a built program
    scripts/abi.py replace [BUILD]   rewrites it in any case, for a new soname

The list has each exported function's type, each constant, and each struct's layout on a
64-bit machine. It needs the cffi package, nm, and a build.
"""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIST = ROOT / "tests/data/abi.txt"
# Arrays of these are passed, or they are passed by value, or they lie within another struct.
FIXED_STRUCTS = {
    "rp_device_detail",
    "rp_device_limits",
    "rp_input_shape",
    "rp_matrix_shape",
    "rp_operator_attribute",
    "rp_operator_tensor",
    "rp_range",
    "rp_state_pair",
}


def exported_names(library):
    command = ["nm", "--dynamic", "--defined-only", "--portability", library]
    return [line.split()[0] for line in subprocess.check_output(command, text=True).splitlines()]


def is_defined(ffi, struct):
    """False for a handle. It also has cffi read the struct's fields, which it puts off."""
    try:
        ffi.new(f"{struct} *")
    except TypeError:
        return False
    return True


def describe(library):
    """One line for each fact that a built program may rely on."""
    sys.path.insert(0, str(ROOT / "python/redpoll"))
    from _headers import load_ffi

    ffi = load_ffi(ROOT / "include")
    lib = ffi.dlopen(str(library))
    soname = re.search(rb"libredpoll\.so\.\d+", library.read_bytes())[0].decode()
    lines = [f"soname {soname}"]
    for name in sorted(exported_names(library)):
        lines.append(f"function {name}: {ffi.typeof(getattr(lib, name)).cname}")
    for name in dir(lib):
        if name.startswith("RP_") and not name.startswith("RP_VERSION"):
            lines.append(f"constant {name}: {getattr(lib, name)}")
    for name in ffi.list_types()[0]:
        kind = ffi.typeof(name)
        if kind.kind == "struct" and is_defined(ffi, name):
            lines.append(f"struct {name}: {ffi.sizeof(kind)} bytes")
            lines += [f"field {name}.{n}: {f.type.cname} at {f.offset}" for n, f in kind.fields]
        elif kind.kind == "enum":
            lines.append(f"enum {name}: {ffi.sizeof(kind)} bytes")
    return lines


def find_breaks(old_lines, new_lines):
    """The changes that would break a program built with the old interface."""
    old, new = (dict(line.partition(": ")[::2] for line in ls) for ls in (old_lines, new_lines))
    breaks = []
    for key, value in old.items():
        may_grow = key.startswith("struct ") and key.split()[1] not in FIXED_STRUCTS
        if key not in new or (new[key] != value and not may_grow):
            breaks.append(f"{key} was '{value}', and is {new.get(key, 'gone')}")
    for key in new.keys() - old.keys():
        owner = "struct " + key.removeprefix("field ").split(".")[0]
        # An old program leaves the padding at a struct's end undefined.
        if owner in old and int(new[key].split()[-1]) < int(old[owner].split()[0]):
            breaks.append(f"{key} lies within the {old[owner]} that its struct had")
    return breaks


def main(action="", build=ROOT / "build"):
    if action not in ("check", "update", "replace"):
        sys.exit(__doc__)
    new = describe(Path(build, "libredpoll.so").resolve())
    old = LIST.read_text().splitlines() if action != "replace" else []
    if breaks := find_breaks(old, new):
        sys.exit("\n  ".join(["These changes break programs that are already built:", *breaks]))
    if action != "check":
        LIST.write_text("\n".join(new) + "\n")
    elif added := [line for line in new if line not in old]:
        sys.exit("\n  ".join(["Run `make abi` to add these to the list:", *added]))


if __name__ == "__main__":
    main(*sys.argv[1:])
