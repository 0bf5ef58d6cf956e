"""Teaches an ONNX image classifier new classes, from a folder with a subfolder for each.

It needs the onnx and Pillow packages. The model's last Gemm gets a row for each class.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper
from PIL import Image

import redpoll

BATCH = 16
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def replace_head(model: onnx.ModelProto, class_count: int) -> list[str]:
    """Gives the last layer zeros for the new classes, and returns the names of its weights."""
    graph = model.graph
    head = next((node for node in reversed(graph.node) if node.op_type == "Gemm"), None)
    if head is None:
        sys.exit("expected a classifier that ends in a Gemm")
    is_transposed = any(a.name == "transB" and a.i for a in head.attribute)
    for tensor in graph.initializer:
        if tensor.name in head.input[1:]:
            shape = list(tensor.dims)
            shape[0 if is_transposed else -1] = class_count
            tensor.CopyFrom(numpy_helper.from_array(np.zeros(shape, np.float32), tensor.name))
    del graph.value_info[:]
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    graph.output[0].type.tensor_type.ClearField("shape")
    return list(head.input[1:])


def load_picture(path: Path, side: int) -> NDArray[np.float32]:
    pixels = np.asarray(Image.open(path).convert("RGB").resize((side, side))) / 255
    return np.asarray((pixels - MEAN) / DEVIATION, np.float32).transpose(2, 0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("output", type=Path, help="the new model; its labels go beside it")
    parser.add_argument("--also", nargs="*", default=[], help="more weights, such as 'layer4.*'")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    kinds = Image.registered_extensions()
    paths = [
        path for path in sorted(arguments.pictures.glob("*/*")) if path.suffix.lower() in kinds
    ]
    classes = sorted({path.parent.name for path in paths})
    if len(classes) < 2:
        sys.exit(f"expected two or more subfolders of pictures in {arguments.pictures}")

    model = onnx.load(arguments.model)
    trained = replace_head(model, len(classes)) + arguments.also
    port = model.graph.input[0]
    side = port.type.tensor_type.shape.dim[-1].dim_value or 224
    pictures = np.stack([load_picture(path, side) for path in paths])
    labels = np.array([classes.index(path.parent.name) for path in paths])

    trainer = redpoll.Trainer(
        model.SerializeToString(), arguments.device, trained=trained, freeze_statistics=True
    )
    random = np.random.default_rng(0)
    for step in range(arguments.steps):
        batch = random.integers(len(paths), size=BATCH)
        loss = trainer.step({port.name: pictures[batch]}, labels[batch])
        print(f"\rstep {step + 1}/{arguments.steps}, loss {loss:.4f}", end="", file=sys.stderr)
    print(file=sys.stderr)
    trainer.save_model(arguments.output)
    arguments.output.with_suffix(".txt").write_text("\n".join(classes) + "\n", "utf-8")


if __name__ == "__main__":
    main()
