"""Times Redpoll beside PyTorch's CUDA graphs on an NVIDIA GPU, with the data resident for both.

It writes each result as it comes to a JSON file, from which gpu_report.py makes tables and a chart.
Each error is that of the timed run's output, against PyTorch in fp32. The exit status is 1 if
Redpoll's is over both its tolerance and PyTorch's own, or if this process had to compile a kernel
that an earlier one had cached.
"""

import argparse
import copy
import dataclasses
import itertools
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import nn

import redpoll
import redpoll.compute
from beside_peers import TOLERANCES, median_ms, relative_l2
from export_models import SIDES, build, path_of
from gpu_report import models_text

TORCH_TYPES = {"fp32": torch.float32, "fp16": torch.float16}
CASES = ["vulkan,fp16,1", "vulkan,fp32,1", "opencl,fp32,1", "vulkan,fp16,32"]
FIRST_PROCESS = """
import sys, numpy, redpoll
session = redpoll.InferenceSession(*sys.argv[1:])
session.run(None, {"input": numpy.zeros(session.get_inputs()[0].shape, "float32")})
"""


def fold_batch_norms(model):
    """In these models a batch norm is always declared right after its convolution."""
    for parent in model.modules():
        for (name, conv), (norm_name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return model


class Peer:
    """A model as a CUDA graph, with its input and the output that fp32 gives."""

    @torch.no_grad()
    def __init__(self, model, side, precision, batch):
        x = torch.randn(batch, 3, side, side, generator=torch.Generator().manual_seed(1))
        self.input = x.numpy()
        torch.backends.cudnn.benchmark = False
        self.expected = model(x.cuda()).cpu().numpy()

        torch.backends.cudnn.benchmark = True
        layout = torch.channels_last if precision == "fp16" else torch.contiguous_format
        form = {"device": "cuda", "dtype": TORCH_TYPES[precision], "memory_format": layout}
        self.model, self.x = fold_batch_norms(copy.deepcopy(model)).to(**form), x.to(**form)
        for _ in range(3):
            self.model(self.x)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.y = self.model(self.x)

    def run(self):
        self.graph.replay()
        torch.cuda.synchronize()

    def error(self):
        return relative_l2(self.y.float().cpu().numpy(), self.expected)


def time_resident(session, gpu, peer, seconds):
    """Returns the time, and the error of the last run."""
    feeds, outputs = {"input": gpu.tensor(peer.input)}, {"output": gpu.empty(peer.expected.shape)}
    session.run_into(outputs, feeds)
    ms = median_ms(lambda: session.run_into(outputs, feeds), seconds)
    return ms, relative_l2(outputs["output"].numpy(), peer.expected)


def measure(name, case, gpu, peer, arguments):
    device, precision, batch = case
    path, seconds, feeds = path_of(arguments.folder, name, batch), arguments.seconds, peer.input
    row = {"model": name, "device": device, "precision": precision, "batch": batch}
    row |= {"pytorch_ms": median_ms(peer.run, seconds), "pytorch_error": peer.error()}

    compiled = gpu.kernels_compiled
    session = redpoll.InferenceSession(path, device, precision)
    row["ms"], row["error"] = time_resident(session, gpu, peer, seconds)
    row["kernels_compiled"] = gpu.kernels_compiled - compiled
    if batch == 1:
        row["host_ms"] = median_ms(lambda: session.run(None, {"input": feeds}), seconds)
    if arguments.profile:
        median_ms(lambda: session.profile({"input": feeds}), seconds)
        row["layers"] = [dataclasses.asdict(layer) for layer in session.profile({"input": feeds})]
    return row


def measure_tuned(row, gpu, peer, arguments):
    path = path_of(arguments.folder, row["model"], row["batch"])
    with tempfile.TemporaryDirectory() as folder:
        tuning = {"tuning_file": Path(folder, "t"), "tuning_seconds": arguments.tuning_seconds}
        session = redpoll.InferenceSession(path, row["device"], row["precision"], **tuning)
        row["tuned_ms"], row["tuned_error"] = time_resident(session, gpu, peer, arguments.seconds)


def is_right(row):
    bound = max(TOLERANCES[row["precision"]], row["pytorch_error"])
    errors = row["error"], row.get("tuned_error", 0)
    return all(error <= bound for error in errors) and row["kernels_compiled"] == 0


def prepare(name, batch, arguments):
    """Exports the model if need be, and has other processes compile its kernels into the cache."""
    path = path_of(arguments.folder, name, batch)
    if not path.exists():
        script = Path(__file__).with_name("export_models.py")
        command = [sys.executable, script, arguments.folder, "--only", name, "--batch", str(batch)]
        threads = {"OMP_NUM_THREADS": "1" if batch == 1 else "3"}
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | threads)
    return [
        [sys.executable, "-c", FIRST_PROCESS, path, *case[:2]]
        for case in arguments.cases
        if case[2] == batch
    ]


def make_peers(arguments):
    """Exports run meanwhile. Nothing else is on the GPU while cuDNN chooses its algorithms."""
    forms = {case[1:] for case in arguments.cases}
    files = list(itertools.product(arguments.only, {batch for _, batch in forms}))
    peers = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        commands = pool.map(lambda file: prepare(*file, arguments), files)
        torch.set_num_threads(2)
        for name in arguments.only:
            model = build(name).cuda()
            peers |= {(name, *form): Peer(model, SIDES[name], *form) for form in forms}
        list(pool.map(subprocess.check_call, itertools.chain(*commands)))
    return peers


def parse_case(text):
    device, precision, batch = text.split(",")
    return device, precision, int(batch)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="of the benchmark set; what it lacks is exported")
    add("json", type=Path, help="where the results go")
    cases = [parse_case(case) for case in CASES]
    add("--cases", nargs="+", type=parse_case, default=cases, metavar="DEVICE,PRECISION,BATCH")
    add("--only", nargs="+", choices=SIDES, default=list(SIDES), metavar="NAME")
    add("--seconds", type=float, default=0.3, help="the length of one timing")
    add("--tuning-seconds", type=float, default=2, help="for each model on Vulkan; 0 for none")
    add("--profile", action="store_true", help="record each layer's time too")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    results = {
        "gpu": torch.cuda.get_device_name(),
        "redpoll": redpoll.__version__,
        "pytorch": torch.__version__,
        "tuning_seconds": arguments.tuning_seconds,
        "rows": [],
    }
    with tempfile.TemporaryDirectory() as cache:
        os.environ["REDPOLL_CACHE_DIR"] = cache
        peers = make_peers(arguments)
        gpus = {
            device: redpoll.compute.Device(device) for device in {c[0] for c in arguments.cases}
        }
        for case, name in itertools.product(arguments.cases, arguments.only):
            peer = peers[(name, *case[1:])]
            results["rows"].append(measure(name, case, gpus[case[0]], peer, arguments))
            arguments.json.write_text(json.dumps(results, indent=1) + "\n")
        # Last, since the candidates' kernels would push the first process's out of the cache.
        for row in results["rows"]:
            if arguments.tuning_seconds and row["device"] == "vulkan":
                peer = peers[row["model"], row["precision"], row["batch"]]
                measure_tuned(row, gpus["vulkan"], peer, arguments)
                arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    print(models_text(results))
    print(f"This process compiled {sum(r['kernels_compiled'] for r in results['rows'])} kernels.")
    return 0 if all(map(is_right, results["rows"])) else 1


if __name__ == "__main__":
    sys.exit(main())
