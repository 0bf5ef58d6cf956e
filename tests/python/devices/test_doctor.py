"""The doctor, on machines that the tests make of fake drivers and fake device trees."""

import json
import os
import re
import struct
import subprocess
import sys

import numpy as np
import pytest

import redpoll
from one_layer import FEEDS, MODEL
from oracle import assert_close, make_model, node, random_array, run_onnxruntime

NODE, RENDER = "/dev/dri/renderD128", 4321
APIS = pytest.mark.parametrize("api", ["vulkan", "opencl"])
AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to a group")
# Without these two powers, the kernel judges root as it does any user.
UNPRIVILEGED = ["setpriv", "--inh-caps=-all", "--bounding-set=-dac_override,-dac_read_search"]


class Report:
    def __init__(self, text):
        self.checks, self.devices = json.loads(text)["checks"], json.loads(text)["devices"]
        for check in self.checks:
            assert check["subject"] and check["message"]
            assert bool(check["remedy"]) == (check["outcome"] != "passed"), check

    def codes(self, part, outcome=None):
        mine = [check for check in self.checks if check["part"] == part]
        return [check["code"] for check in mine if outcome in (None, check["outcome"])]

    def expect(self, part, code, *texts, remedy=""):
        """The one check with this code, which has each text and the remedy."""
        found = [each for each in self.checks if (each["part"], each["code"]) == (part, code)]
        assert len(found) == 1, json.dumps(self.checks, indent=1)
        for text in texts:
            assert str(text) in f"{found[0]['subject']}: {found[0]['message']}"
        assert remedy in (found[0]["remedy"] or "")


@pytest.fixture
def examine(tool, machine):
    def run(*options, status=0, wrapper=(), **environment):
        command = [*wrapper, tool.program, "doctor", "--json", *options]
        settings = {name: str(value) for name, value in environment.items()}
        settings = {
            name: value
            for name, value in (machine.environment | settings).items()
            if value != "unset"
        }
        done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (status, ""), done.stdout
        return Report(done.stdout)

    return run


@pytest.fixture
def run_model(tool, machine):
    def run(*options, status=0, **environment):
        command = ["run", tool.write("model.onnx", MODEL), "-i", tool.save("x.npy", FEEDS["x"])]
        done = tool(
            *command, "-o", "y.npy", *options, status=status, env=machine.environment | environment
        )
        if status == 0:
            assert_close(np.load(tool.folder / "y.npy"), run_onnxruntime(MODEL, FEEDS)[0])
        return done.stderr

    return run


@pytest.fixture
def choose_device(tool, machine):
    """Has "auto" look for a GPU, which it does not do for a short run."""

    def run():
        feeds = {"x": random_array(512, 512)}
        model = tool.write("slow.onnx", make_model([node("MatMul", "x x")], feeds))
        return tool("bench", model, "--runs", "1", env=machine.environment).stderr

    return run


def add_gpu(machine, kernel_driver="v3d", mode=0o660, group=RENDER):
    path = machine.write(NODE)
    if os.geteuid() == 0:
        os.chown(path, 1, group)
    path.chmod(mode)
    link = machine.root / "sys/class/drm/renderD128/device/driver"
    link.parent.mkdir(parents=True)
    link.symlink_to(f"../../bus/platform/drivers/{kernel_driver}")
    machine.write("/etc/passwd", "daemon:x:1:1::/:\npi:x:0:0::/:\n")
    machine.write("/etc/group", f"pi:x:0:\nrender:x:{RENDER}:someone\n")
    return path


def set_acl(path, own, others):
    """Gives this user the permissions `own`, whatever the mode says."""
    none = 0xFFFFFFFF
    entries = [(0x1, 6, none), (0x2, own, 0), (0x4, 6, none), (0x10, 6, none), (0x20, others, none)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(path, "system.posix_acl_access", acl)


def patch(path, change):
    path.write_bytes(change(path.read_bytes()))


def for_other_machine(elf):
    aarch64, x86_64 = struct.pack("<H", 183), struct.pack("<H", 62)
    return elf[:18] + (x86_64 if elf[18:20] == aarch64 else aarch64) + elf[20:]


def test_the_real_drivers_pass_and_are_described(tool):
    report = Report(tool("doctor", "--json").stdout)
    listed = [row for row in tool.json("devices")["devices"] if row["kind"] != "host"]
    for device, row in zip(report.devices, listed, strict=True):
        assert device["works"] is True
        assert all(device[key] == row[key] for key in ("device", "features", "limits"))
        assert any("khr" in name.lower() for name in device["details"]["extensions"])
    for part in ("vulkan", "opencl", "cpu"):
        assert "self-test" in report.codes(part, "passed")


def test_a_long_list_of_extensions_stays_whole(examine, machine):
    machine.driver("vulkan", "rich")
    (device,) = examine().devices
    assert len(device["details"]["extensions"]) == 300


def test_variables_that_point_at_nothing(examine, run_model, machine):
    report = examine()
    for api, name in [("vulkan", "VK_DRIVER_FILES"), ("opencl", "OCL_ICD_VENDORS")]:
        assert report.codes(api, "failed") == ["variable-points-nowhere"]
        report.expect(api, "variable-points-nowhere", name, machine.root, remedy=f"unset {name}")
    report.expect("vulkan", "variable-hides-drivers", "lvp_icd")
    report.expect("opencl", "variable-hides-drivers", "pocl.icd")
    report.expect("auto", "default", "cpu")

    warning = run_model("-d", "vulkan,cpu")
    assert warning.count("warning") == 1
    for message in (warning, run_model("-d", "vulkan", status=1)):
        assert "VK_DRIVER_FILES" in message
        assert "redpoll doctor" in message
    assert "OCL_ICD_VENDORS" in run_model("-d", "opencl", status=1)


def test_variables_that_hide_drivers(examine, machine):
    report = examine(VK_DRIVER_FILES="unset", XDG_DATA_DIRS=machine.root, CUDA_VISIBLE_DEVICES="")
    report.expect("vulkan", "variable-hides-drivers", "XDG_DATA_DIRS", "lvp_icd")
    report.expect("vulkan", "manifest-missing")
    report.expect("opencl", "variable-filters", "CUDA_VISIBLE_DEVICES", remedy="unset")

    machine.driver("vulkan", "good")
    report = examine(VK_LOADER_DRIVERS_DISABLE="good*")
    report.expect("vulkan", "variable-filters", "VK_LOADER_DRIVERS_DISABLE")
    report.expect("vulkan", "driver", "offers Fake GPU")
    report.expect("vulkan", "device-missing", "VK_LOADER_DRIVERS_DISABLE")


def test_the_story_of_the_mali_board(examine, run_model, machine):
    """The path is wrong, then the driver has no OpenCL, then the GPU resets in mid-run."""
    machine.write("/dev/mali0")
    del machine.environment["OCL_ICD_VENDORS"]
    machine.environment |= {"REDPOLL_OPENCL_LIBRARY": "lost.so", "LD_LIBRARY_PATH": "/opt/mali/lib"}
    library = machine.library("vulkan", "/usr/lib/mali/lost.so")
    examine().expect(
        *("opencl", "library-misplaced", "/opt/mali/lib (of LD_LIBRARY_PATH; no such folder)"),
        remedy=f"export LD_LIBRARY_PATH={library.parent}:",
    )

    machine.environment["LD_LIBRARY_PATH"] = str(library.parent)
    examine().expect("opencl", "library-lacks-api", "clGetPlatformIDs", remedy="includes OpenCL")

    machine.library("opencl", "/usr/lib/mali/lost.so")
    report = examine(status=1)
    report.expect("opencl", "device-lost", "opencl:0", remedy="dmesg")
    report.expect("auto", "default-failed", "opencl:0", remedy="-d cpu")
    assert "warning" in run_model("-d", "opencl,cpu")


@AS_ROOT
def test_the_story_of_the_login_over_ssh(examine, machine):
    path = add_gpu(machine)
    machine.driver("vulkan", "empty")
    report = examine(wrapper=UNPRIVILEGED, SSH_CONNECTION="10.0.0.2 5000 10.0.0.3 22")
    report.expect(
        *(
            "system",
            "node-denied",
            NODE,
            "owner daemon",
            "group render",
            "0660",
            "pi is in pi",
            "SSH",
        ),
        remedy="sudo usermod -aG render pi",
    )
    report.expect("vulkan", "device-missing", remedy=f"access to {NODE}")

    machine.write("/etc/group", f"render:x:{RENDER}:someone,pi\n")
    examine(wrapper=UNPRIVILEGED).expect("system", "node-denied", remedy="Log in again")
    examine(wrapper=[*UNPRIVILEGED, f"--groups={RENDER}"]).expect("system", "node", "render")

    # At the screen, the login manager adds the user to the node's ACL.
    machine.write("/etc/group", f"render:x:{RENDER}:\n")
    set_acl(path, own=6, others=0)
    examine(wrapper=UNPRIVILEGED).expect("system", "node-lent", "SSH", remedy="usermod -aG render")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("beignet", "Beignet is abandoned"), ("old", "older than 1.2"), ("uncompiled", "no compiler")],
)
def test_the_story_of_the_hidden_device(
    examine, run_model, choose_device, tool, machine, fault, reason
):
    machine.opencl_library(fault)
    report = examine()
    report.expect("opencl", "device-denied", reason, remedy="--allow-denied")
    assert [(reason in device["denial"], device["works"]) for device in report.devices] == [
        (True, None)
    ]
    assert reason in tool("devices", env=machine.environment).stdout
    for message in (choose_device(), run_model("-d", "opencl", status=1)):
        assert reason in message
        assert "--allow-denied" in message
    if fault == "beignet":
        assert "though it is denied" in run_model("-d", "opencl", "--allow-denied")
        assert "though it is denied" in run_model("-d", "opencl", REDPOLL_ALLOW_DENIED="1")
        assert examine("--allow-denied").devices[0]["works"]


@AS_ROOT
def test_a_node_that_no_group_may_use(examine, machine):
    add_gpu(machine, mode=0o600)
    examine(wrapper=UNPRIVILEGED).expect("system", "node-denied", remedy="/etc/udev/rules.d")
    examine().expect("system", "node", "can be used")


@AS_ROOT
def test_a_container_is_told_its_flags(examine, machine):
    machine.write("/.dockerenv")
    examine().expect("system", "node-missing", remedy="--device /dev/dri")
    add_gpu(machine)
    remedy = f"--device {NODE} --group-add {RENDER}"
    examine(wrapper=UNPRIVILEGED).expect("system", "node-denied", remedy=remedy)


@AS_ROOT
def test_a_node_that_a_policy_blocks(examine, machine):
    path = add_gpu(machine, mode=0o666)
    set_acl(path, own=0, others=6)
    examine(wrapper=UNPRIVILEGED).expect("system", "node-blocked", NODE, remedy="DeviceAllow")


def test_a_pi_without_its_overlay(examine, machine):
    machine.write("/proc/device-tree/model", "Raspberry Pi 4 Model B Rev 1.4\0")
    report = examine()
    report.expect("system", "machine", "Raspberry Pi 4")
    report.expect("system", "node-missing", remedy="dtoverlay=vc4-kms-v3d")


@pytest.mark.parametrize(
    ("kernel_driver", "vulkan", "opencl"),
    [
        ("v3d", "mesa-vulkan-drivers", "use Vulkan"),
        ("vc4-drm", "no Vulkan", "VC4CL"),
        ("panfrost", "PAN_I_WANT", "RUSTICL_ENABLE=panfrost"),
    ],
)
def test_a_gpu_that_no_driver_serves(examine, machine, kernel_driver, vulkan, opencl):
    add_gpu(machine, kernel_driver)
    machine.driver("vulkan", "empty")
    machine.driver("opencl", "empty")
    report = examine()
    report.expect("vulkan", "device-missing", remedy=vulkan)
    report.expect("opencl", "device-missing", remedy=opencl)


@APIS
@pytest.mark.parametrize("in_manifest", [False, True], ids=["library", "driver"])
def test_each_way_in_which_a_library_does_not_load(examine, machine, api, in_manifest):
    library = machine.root / "lib/good.so"
    settings = {} if in_manifest else {f"REDPOLL_{api.upper()}_LIBRARY": library}
    machine.manifest(api, "good", library)

    def expect(change, code, *texts, **more):
        if change:
            patch(machine.library(api, "lib/good.so"), change)
        report = examine(**settings)
        assert report.codes(api, "failed") == [code]
        report.expect(api, code, *texts, **more)

    expect(None, "library-missing", library, "is not there")
    stray = machine.library(api, "/opt/vendor/lib/good.so")
    expect(None, "library-misplaced", remedy=str(stray))
    expect(for_other_machine, "library-architecture", library, "aarch64", "x86-64")
    expect(lambda elf: elf[:4] + b"\1" + elf[5:], "library-architecture", "is for 32-bit")
    expect(lambda elf: b"good.so.1.0", "library-damaged", "not a library")
    expect(
        lambda elf: elf.replace(b"libc.so.6", b"libq.so.6"),
        "library-dependency",
        "needs libq.so.6",
        remedy="libq.so.6",
    )
    expect(lambda elf: elf.replace(b"GLIBC_2.", b"GLIBC_9."), "library-mismatch", "GLIBC_9")
    other = machine.library("vulkan" if api == "opencl" else "opencl", "other.so").read_bytes()
    expect(lambda elf: other, "library-lacks-api")
    library.unlink()
    library.symlink_to("good.so.1")
    expect(None, "library-damaged", "link to a file")


@AS_ROOT
def test_files_that_may_not_be_read(examine, machine):
    machine.driver("vulkan", "good").chmod(0)
    machine.manifest("opencl", "good", "good.so").chmod(0)
    report = examine(wrapper=UNPRIVILEGED)
    report.expect("vulkan", "library-unreadable", remedy="chmod a+r")
    report.expect("opencl", "manifest-unreadable", remedy="chmod a+r")


def test_manifests_of_every_form(examine, machine):
    machine.library("vulkan", "vulkan/near/empty.so")
    machine.write("vulkan/a.json", '{"ICD": {"library_path" : "near\\/empty.so"}}')
    patch(machine.library("vulkan", "twin.so"), for_other_machine)
    machine.manifest("vulkan", "a.other", machine.root / "twin.so")
    machine.write("vulkan/b.json", '{"ICD": {"library_path": "/cut/sho')
    machine.write("opencl/c.icd", "\n")
    report = examine()
    assert report.codes("vulkan", "passed") == ["library", "driver", "driver"]
    report.expect("vulkan", "manifest-damaged", "b.json")
    report.expect("opencl", "manifest-damaged", "c.icd")


@APIS
@pytest.mark.parametrize(
    ("fault", "code", "text"),
    [
        ("crash-loading", "crashed", "Segmentation fault) while loading"),
        ("abort-listing", "crashed", "Aborted) while listing"),
        ("exit-listing", "crashed", "ended the process"),
    ],
)
def test_a_driver_that_crashes_is_named(examine, machine, api, fault, code, text):
    machine.driver(api, fault)
    machine.driver(api, "empty")
    report = examine(status=1)
    report.expect(api, code, fault, text, "fake driver:", remedy=f"mv {machine.root}/{api}/{fault}")
    report.expect(api, "driver", "empty")
    report.expect("cpu", "self-test")


def test_a_layer_that_crashes_is_not_blamed_on_the_driver(examine, machine):
    machine.driver("vulkan", "good")
    layer = {
        "name": "VK_LAYER_fake",
        "type": "GLOBAL",
        "library_path": str(machine.library("vulkan", "crash-loading.so")),
        "api_version": "1.3.0",
        "implementation_version": "1",
        "description": "",
        "disable_environment": {"NO_FAKE_LAYER": "1"},
    }
    manifest = json.dumps({"file_format_version": "1.0.0", "layer": layer})
    machine.write("share/vulkan/implicit_layer.d/fake.json", manifest)
    report = examine(status=1, XDG_DATA_HOME=machine.root / "share")
    report.expect("vulkan", "driver", "offers Fake GPU")
    report.expect("vulkan", "crashed", remedy="suspect a layer")


def test_a_driver_that_hangs_is_named(examine, machine):
    machine.driver("opencl", "hang-listing")
    report = examine("--timeout", "3", status=1)
    report.expect("opencl", "hung", "hang-listing", "for 3 s while listing", remedy="--timeout")


@pytest.mark.parametrize(
    ("fault", "code", "text"),
    [
        ("closed", "context-failed", "vkCreateDevice"),
        ("crash-opening", "crashed", "while opening the device"),
        ("full", "out-of-memory", "copying memory"),
        ("uncompiled", "compiler-failed", "vkCreateComputePipelines"),
        ("lost", "device-lost", "dependent dispatches"),
        ("abort-running", "crashed", "while running dependent dispatches"),
        ("wrong", "wrong-result", "dependent dispatches failed: word"),
        ("subtle", "wrong-result", "convolution failed: element"),
    ],
)
def test_a_device_that_fails_the_self_test(examine, machine, fault, code, text):
    machine.driver("vulkan", fault)
    report = examine(status=1)
    assert report.codes("vulkan", "failed") == [code]
    report.expect("vulkan", code, "vulkan:0", text)
    report.expect("auto", "default-failed", remedy="REDPOLL_DENY='Fake GPU'")
    assert report.devices[0]["works"] is False


def test_a_long_version_is_cut_and_put_on_one_line(tool, machine):
    """It is what keeps a new driver from loading an old one's kernels."""
    machine.opencl_library("wordy")
    listing = tool("devices", "--json", env=machine.environment).stdout
    assert "driver build 1234 branch 000" in listing


def test_a_manifest_that_is_a_broken_link_is_not_hidden(examine, machine):
    folder = machine.write("share/vulkan/icd.d/README").parent
    (folder / "gone.json").symlink_to("nowhere")
    machine.environment["VK_DRIVER_FILES"] = "unset"
    machine.environment["VK_LOADER_DRIVERS_DISABLE"] = "*"
    report = examine(XDG_DATA_HOME=machine.root / "share", XDG_DATA_DIRS="unset")
    report.expect("vulkan", "manifest-unreadable", "gone.json")
    assert "variable-hides-drivers" not in report.codes("vulkan")


def test_limits_below_the_specification(examine, machine):
    machine.driver("vulkan", "cramped")
    examine(status=1).expect("vulkan", "limits-low", "3 bindings")


def test_the_text_is_the_same_from_the_tool_and_from_python(tool, machine, root):
    machine.driver("vulkan", "good")
    machine.driver("opencl", "crash-listing")
    text = tool("doctor", env=machine.environment, status=1).stdout
    script = "import redpoll; print(redpoll.doctor(), end='')"
    environment = machine.environment | {"PYTHONPATH": str(root / "python")}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == text
    )
    assert re.search(r"^vulkan:0: Fake GPU\n", text)
    assert re.search(r"FAILED .*\[crashed\]\n  remedy ", text, re.DOTALL)
    assert "\033" not in text
    assert "in a fork" not in text


def test_from_a_process_that_is_using_its_drivers(require_device):
    """A fork would inherit them without their threads."""
    for api in ("vulkan", "opencl"):
        redpoll.InferenceSession(MODEL, require_device(api)).run(None, FEEDS)
    diagnosis = redpoll.doctor()
    assert {device.info.api for device in diagnosis.devices if device.works} == {"vulkan", "opencl"}
    assert all(device.details["extensions"] for device in diagnosis.devices)
    assert [check for check in diagnosis.checks if check.outcome == "failed"] == []
    with pytest.raises(redpoll.ArgumentError, match="timeout"):
        redpoll.doctor(timeout=-1)


def test_a_program_that_cannot_start_itself_forks(examine, tool, machine):
    listing = subprocess.check_output(["readelf", "--segments", tool.program], text=True)
    loader = re.search(r"interpreter: (.*)\]", listing)[1]
    machine.driver("vulkan", "good")
    machine.driver("opencl", "crash-listing")
    report = examine(wrapper=[loader], status=1)
    report.expect("vulkan", "self-test")
    report.expect("opencl", "crashed", "in a fork")


@AS_ROOT
def test_a_privileged_program_forks(examine):
    """Its real group is not its effective one, so it ignores the fake machine."""
    report = examine(wrapper=["setpriv", f"--rgid={RENDER}", "--keep-groups"])
    report.expect("cpu", "self-test")
    assert "variable-points-nowhere" not in report.codes("vulkan")


def test_users_add_rows_to_the_table(examine, run_model, choose_device, machine):
    machine.driver("vulkan", "good")
    del machine.environment["REDPOLL_QUIRKS"]
    machine.environment["XDG_CONFIG_HOME"] = str(machine.root)
    rows = [
        "# Ours.",
        "redpoll quirks 1",
        'api=opencl deny reason="another API"',
        'name=fake before=1.1 deny reason="an older version"',
        'name="fake gpu" lacking=images deny reason="it has images"',
        'api=vulkan vendor=0x10005 disable=float16 no-kernel-cache reason="bad halves" source=us',
    ]
    machine.write("redpoll/quirks.txt", "\r\n".join(rows))
    (device,) = examine().devices
    assert (device["denial"], device["known_faults"]) == (None, "bad halves (us)")
    assert "float16" not in device["features"]

    path = machine.write("redpoll/quirks.txt", "\n".join([*rows, 'before=9 deny reason="too hot"']))
    assert f"too hot ({path}:7)" in run_model("-d", "vulkan", status=1)
    machine.write("redpoll/quirks.txt", "redpoll quirks 1\ndenny")
    examine().expect("vulkan", "setting-invalid", f"{path}:2")
    assert "denny" in run_model("-d", "vulkan,cpu", status=1)
    assert "denny" in choose_device()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("redpoll quirks 2", ":1: expected 'redpoll quirks 1'"),
        ("deny", "lacks its reason"),
        ('reason="open', "a closing quote"),
        ("reason=", "a value"),
        ("api=metal", "vulkan or opencl"),
        ("vendor=arm", "a vendor's number"),
        ("vendor=0x1000013b5", "a vendor's number"),
        ("before=1.x", "a version"),
        ("before=1.", "a version"),
        ("before=1.1.5000", "a version"),
        ("name=a name=b", "name= only once"),
        ("deny reason=a\rb\0c", "text"),
        ("disable=float17", "a feature"),
        ("colour=red", "'colour'"),
        ("x" * 2000, "1023 bytes"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_row_is_refused(machine, monkeypatch, text, expected):
    text = text if text.startswith("redpoll") else f"redpoll quirks 1\n{text}\n"
    monkeypatch.setenv("REDPOLL_QUIRKS", str(machine.write("quirks.txt", text)))
    with pytest.raises(redpoll.FormatError, match=re.escape(expected)):
        redpoll.compute.Device("opencl", queue_count=2)


def test_the_page_explains_every_code(root):
    sources = "".join(path.read_text() for path in (root / "src/doctor").glob("*.c"))
    page = (root / "docs/troubleshooting.md").read_text()
    pattern = r'(?:RP_CHECK_[A-Z]+,\s+|code = |rp_doctor_pass\(\s*d, )"([a-z-]+)"'
    codes = set(re.findall(pattern, sources))
    assert len(codes) > 25
    assert {code for code in codes if f"`{code}`" not in page} == set()
