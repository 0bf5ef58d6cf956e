"""Checks gradients against PyTorch's, and times a training step beside it. Needs torchvision."""

import argparse
import copy
import io
import statistics
import sys
import time
import warnings

import numpy as np
import torch
import torchvision
from torch import nn

import redpoll
from redpoll import compute

LOSS_TOLERANCE = 5e-3  # Relative. Five steps lower it by several times that.


def export(model, x):
    """Batch norms stay layers of their own, in the mode that the model is in."""
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            copy.deepcopy(model),
            (x,),
            content,
            input_names=["x"],
            output_names=["y"],
            opset_version=17,
            dynamo=False,
            do_constant_folding=False,
            training=torch.onnx.TrainingMode.PRESERVE,
        )
    return content.getvalue()


def torch_gradients(model, x, seed, dtype):
    model = copy.deepcopy(model).to(dtype)
    variables = {"x": x.to(dtype, copy=True).requires_grad_(), **dict(model.named_parameters())}
    model(variables["x"]).backward(seed.to(dtype))
    return {name: variable.grad.numpy() for name, variable in variables.items()}


def gradient_errors(model, x, devices):
    """For each device and for PyTorch, each gradient's relative L2 error against float64."""
    seed = torch.randn(copy.deepcopy(model)(x).shape)
    exact = torch_gradients(model, x, seed, torch.float64)
    results = {"PyTorch": torch_gradients(model, x, seed, torch.float32)}
    content = export(model, x)
    for device in devices:
        session = redpoll.InferenceSession(content, device)
        results[device] = session.gradients({"x": x.numpy()}, {"y": seed.numpy()}, list(exact))
    return {
        who: [
            np.linalg.norm(found[name] - e) / np.linalg.norm(e)
            for name, e in exact.items()
            if e.any()
        ]
        for who, found in results.items()
    }


def random_conv(random):
    def pair(low, high):
        return tuple(random.integers(low, high + 1, 2).tolist())

    groups = int(random.choice([1, 1, 2, 3, 8]))
    channels = [groups * each for each in pair(1, 1 if groups == 8 else 9)]
    kind = nn.Conv2d if random.integers(3) else nn.ConvTranspose2d
    conv = kind(*channels, pair(1, 5), pair(1, 3), pair(0, 2), dilation=pair(1, 2), groups=groups)
    return conv, torch.randn(int(random.integers(1, 4)), channels[0], *pair(9, 20))


def small_networks():
    layers = [
        nn.Conv2d(3, 8, 3),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.SiLU(),
    ]
    layers += [
        nn.AvgPool2d(2),
        nn.GroupNorm(2, 8),
        nn.Flatten(),
        nn.Linear(32, 5),
        nn.LogSoftmax(1),
    ]
    yield nn.Sequential(*layers), torch.randn(3, 3, 14, 14)
    layers = [nn.Linear(7, 19), nn.GELU(), nn.LayerNorm(19), nn.Linear(19, 4), nn.Softmax(-1)]
    yield nn.Sequential(*layers), torch.randn(2, 5, 7)


def network(name):
    """The exporter would merge the batch norms' vectors if they were equal."""
    model = torchvision.models.get_model(name, **({"dropout": 0} if "mobilenet" in name else {}))
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.ndim == 1:
                tensor += 0.01 * torch.rand(tensor.shape)
    return model.train()


def check(devices, count):
    random = np.random.default_rng(0)
    worst = {}
    for model, x in [*(random_conv(random) for _ in range(count)), *small_networks()]:
        for who, errors in gradient_errors(model, x, devices).items():
            worst[who] = max(worst.get(who, 0), *errors)
    rows = {f"worst of {count} convolutions and 2 small networks": worst}
    for name in ("resnet18", "mobilenet_v2"):
        errors = gradient_errors(network(name), torch.randn(4, 3, 224, 224), devices)
        rows[f"{name}, median"] = {who: np.median(each) for who, each in errors.items()}
    for title, row in rows.items():
        print(f"{title}:", ", ".join(f"{who} {error:.1e}" for who, error in row.items()))


def time_step(name, batch, device, threads, rounds):
    model = network(name)
    x, classes = torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,))
    trainer = redpoll.Trainer(
        export(model, x), device, optimizer="sgd", momentum=0.9, threads=threads
    )
    feeds, target = {"x": x.numpy()}, classes.numpy()
    if device != "cpu":
        feeds = {"x": compute.Device(device).tensor(feeds["x"])}
        model, x, classes = model.cuda(), x.cuda(), classes.cuda()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)

    def torch_step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), classes)
        loss.backward()
        optimizer.step()
        return loss.item()

    steps = {"PyTorch": torch_step, device: lambda: trainer.step(feeds, target)}
    times, losses = {who: [] for who in steps}, {}
    for _ in range(rounds + 1):
        for who, step in steps.items():
            start = time.perf_counter()
            losses[who] = step()
            times[who].append(1e3 * (time.perf_counter() - start))
    for who in steps:
        median = statistics.median(times[who][1:])
        print(f"{name}, batch {batch}, {who}: {median:.1f} ms, loss {losses[who]:.4f}")
    if not abs(losses[device] / losses["PyTorch"] - 1) <= LOSS_TOLERANCE:
        sys.exit(f"after {rounds} steps, the loss on {device} is not PyTorch's")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["check", "time"])
    parser.add_argument("--devices", nargs="+", default=["cpu"])
    parser.add_argument("--convolutions", type=int, default=100)
    parser.add_argument("--model", default="resnet18")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(arguments.threads)
    if arguments.task == "check":
        check(arguments.devices, arguments.convolutions)
        return
    for device in arguments.devices:
        time_step(arguments.model, arguments.batch, device, arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
