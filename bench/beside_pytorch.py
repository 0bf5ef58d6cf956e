"""Times Redpoll beside PyTorch's CUDA graphs on an NVIDIA GPU, with the data resident for both.

Prints a Markdown table of median milliseconds. Each error is that of the timed run's output,
against PyTorch in fp32. The exit status is 1 if Redpoll's is over both its tolerance and twice
PyTorch's.
"""

import argparse
import copy
import itertools
import statistics
import sys
import time
from pathlib import Path

import torch
from torch import nn

import redpoll
import redpoll.compute
from beside_peers import TOLERANCES, print_row, relative_l2
from export_models import SIDES, build, export, path_of

TORCH_TYPES = {"fp32": torch.float32, "fp16": torch.float16}


def median_ms(run, seconds):
    times = []
    while len(times) < 10 or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 3 :]) * 1e3  # The first runs raise the clock.


def fold_batch_norms(model):
    """In these models a batch norm is always declared right after its convolution."""
    for parent in model.modules():
        for (name, conv), (norm_name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return model


@torch.no_grad()
def time_pytorch(model, x, precision, seconds):
    layout = torch.channels_last if precision == "fp16" else torch.contiguous_format
    form = {"device": "cuda", "dtype": TORCH_TYPES[precision], "memory_format": layout}
    model, x = fold_batch_norms(copy.deepcopy(model)).to(**form), x.to(**form)
    for _ in range(3):
        model(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)

    def run():
        graph.replay()
        torch.cuda.synchronize()

    return median_ms(run, seconds), y.float().cpu().numpy()


def time_redpoll(path, x, shape, device, precision, arguments):
    """Returns the time with resident data, that from host to host, and the output."""
    session = redpoll.InferenceSession(path, device, precision)
    gpu = redpoll.compute.Device(session.device)
    feeds, outputs = {"input": gpu.tensor(x)}, {"output": gpu.empty(shape)}
    session.run_into(outputs, feeds)
    resident = median_ms(lambda: session.run_into(outputs, feeds), arguments.seconds)
    hosted = median_ms(lambda: session.run(None, {"input": x}), arguments.seconds)
    return resident, hosted, outputs["output"].numpy()


def measure(name, batch, cases, arguments):
    """Yields a row for each (device, precision)."""
    model, path = build(name), path_of(arguments.folder, name, batch)
    if not path.exists():
        export(name, batch, path)
    x = torch.randn(batch, 3, SIDES[name], SIDES[name])
    with torch.no_grad():
        expected = copy.deepcopy(model).cuda()(x.cuda()).cpu().numpy()
    peers = {p: time_pytorch(model, x, p, arguments.seconds) for p in {p for _, p in cases}}
    for device, precision in cases:
        ms, hosted, y = time_redpoll(path, x.numpy(), expected.shape, device, precision, arguments)
        peer_ms, peer_y = peers[precision]
        errors = relative_l2(y, expected), relative_l2(peer_y, expected)
        yield (device, precision, batch), ms, hosted, peer_ms, *errors


def parse_case(text):
    device, precision, batch = text.split(",")
    return device, precision, int(batch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="of the benchmark set; what it lacks is exported")
    add("cases", nargs="+", type=parse_case, metavar="DEVICE,PRECISION,BATCH")
    add("--only", nargs="+", choices=SIDES, default=list(SIDES), metavar="NAME")
    add("--seconds", type=float, default=0.3, help="the length of one timing")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    columns = ["model", "device", "precision", "batch", "redpoll", "host to host", "pytorch"]
    columns += ["time ratio", "error", "pytorch's error"]
    print_row(columns)
    print_row(["---"] * len(columns))
    ratios, is_correct = {case: [] for case in arguments.cases}, True
    for batch, name in itertools.product(sorted({case[2] for case in ratios}), arguments.only):
        cases = [case[:2] for case in ratios if case[2] == batch]
        for case, ms, hosted, peer_ms, error, peer_error in measure(name, batch, cases, arguments):
            ratios[case].append(ms / peer_ms)
            is_correct &= error <= max(TOLERANCES[case[1]], 2 * peer_error)
            times = [f"{number:.3f}" for number in (ms, hosted, peer_ms, ms / peer_ms)]
            print_row([name, *case, *times, f"{error:.1e}", f"{peer_error:.1e}"])
    for case, each in ratios.items():
        print_row(["geometric mean", *case, "", "", "", f"{statistics.geometric_mean(each):.3f}"])
    print(f"\nRedpoll {redpoll.__version__}, PyTorch {torch.__version__}", end=", ")
    print(torch.cuda.get_device_name())
    return 0 if is_correct else 1


if __name__ == "__main__":
    sys.exit(main())
