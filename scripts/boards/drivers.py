"""Mesa's Vulkan drivers for the boards, which open a no-op GPU under qemu."""

import hashlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
ROOT = SOURCES.parent.parent
# Debian's unstable suite has a later Mesa, which may change or break at any time.
IS_UNSTABLE = os.environ.get("REDPOLL_MESA") == "unstable"
FOLDER = Path(os.environ.get("REDPOLL_BOARDS", ROOT / "build-boards")).resolve()
FOLDER /= "unstable" if IS_UNSTABLE else ""
SYSTEM = FOLDER / "arm64"
LIBRARIES = SYSTEM / "usr/lib/aarch64-linux-gnu"

MESA = ["mesa-drm-shim", "mesa-vulkan-drivers", "libdrm2"]
NEEDS = [
    *("libc6", "libgcc-s1", "libstdc++6", "libvulkan1", "libexpat1", "libzstd1", "zlib1g"),
    *("libwayland-client0", "libffi8", "libx11-xcb1", "libx11-6", "libxshmfence1", "libxau6"),
    *("libxdmcp6", "libbsd0", "libmd0", "libelf1", "libxcb1", "libxcb-dri3-0", "libxcb-present0"),
    *("libxcb-randr0", "libxcb-shm0", "libxcb-sync1", "libxcb-xfixes0"),
]
PACKAGES = [f"{name}/bookworm-backports" for name in MESA] + NEEDS
if IS_UNSTABLE:
    NAMES = {*MESA, *NEEDS, "libelf1t64", "libdisplay-info3", "libpng16-16t64"} - {"libelf1"}
    PACKAGES = [f"{name}/sid" for name in sorted(NAMES)]


@dataclass(frozen=True)
class Board:
    name: str
    driver: str
    shim: str
    settings: dict[str, str]


V3D = {"V3D_DEBUG": "shaderdb"}
MALI = {"PAN_I_WANT_A_BROKEN_VULKAN_DRIVER": "1", "BIFROST_MESA_DEBUG": "shaderdb"}
BOARDS = {
    board.name: board
    for board in (
        Board("rpi4", "broadcom", "v3d", V3D | {"RIG_V3D": "4"}),
        Board("rpi5", "broadcom", "v3d", V3D | {"RIG_V3D": "7"}),
        Board("mali-g52", "panfrost", "panfrost", MALI | {"PAN_GPU_ID": "7212"}),
        Board("mali-g610", "panfrost", "panfrost", MALI | {"PAN_GPU_ID": "a867"}),
        Board("adreno-660", "freedreno", "freedreno", {"FD_GPU_ID": "660"}),
    )
}

# What the rig builds from its C files depends on nothing else, so it is kept under their hash.
C_FILES = sorted(SOURCES.glob("*.[ch]"))
BUILT = FOLDER / hashlib.sha256(b"".join(map(Path.read_bytes, C_FILES))).hexdigest()[:12]


def install() -> None:
    """Fetches the drivers, builds the rig's C files and describes each GPU, unless that is done."""
    subprocess.run([SOURCES / "unpack.sh", SYSTEM, "arm64", *PACKAGES], check=True)
    if (BUILT / "installed").exists():
        return
    BUILT.mkdir(exist_ok=True)
    # The Vulkan headers are the same for every architecture.
    cross = ["aarch64-linux-gnu-gcc", "-idirafter", "/usr/include"]
    commands: list[list[str | Path]] = [
        ["cc", "-shared", "recorder.c", "-o", BUILT / "recorder.so"],
        [*cross, "-shared", "v3d_gaps.c", "-o", BUILT / "v3d_gaps.so"],
        [*cross, "compiler.c", LIBRARIES / "libvulkan.so.1", "-o", BUILT / "compiler"],
    ]
    for command in commands:
        flags = ["-O1", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"]
        flags.append("-Wl,--allow-shlib-undefined")  # The drivers' C library may be a later one.
        subprocess.run([*command, *flags], cwd=SOURCES, check=True)
    for board in BOARDS.values():
        description = BUILT / f"{board.name}.gpu"
        subprocess.run(emulated(board, BUILT / "compiler", "describe", description), check=True)
    (BUILT / "installed").touch()


def emulated(board: Board, *command: str | Path) -> list[str]:
    """The command line that runs an aarch64 program with the board's driver as its only one."""
    settings = board.settings | {
        "LD_LIBRARY_PATH": f"{LIBRARIES}:{SYSTEM}/lib/aarch64-linux-gnu",
        "LD_PRELOAD": f"{BUILT}/v3d_gaps.so:{LIBRARIES}/lib{board.shim}_noop_drm_shim.so",
        "VK_ICD_FILENAMES": f"{SYSTEM}/usr/share/vulkan/icd.d/{board.driver}_icd.json",
        "VK_LOADER_LAYERS_DISABLE": "*",
        "MESA_SHADER_CACHE_DISABLE": "true",
    }
    options = [word for name, value in settings.items() for word in ("-E", f"{name}={value}")]
    return ["qemu-aarch64-static", "-L", str(SYSTEM), *options, *map(str, command)]
