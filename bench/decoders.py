"""Times 4-bit decoders on a GPU, beside llama.cpp's Vulkan back end.

    pip install gguf
    python bench/decoders.py FOLDER --llama-bench PATH

FOLDER keeps the models, which have random weights. Each is written twice: as ONNX Runtime's model
builder lays it out, and as a GGUF file in Q4_0. Both runtimes keep the cache on the GPU. The exit
status is 1 if Redpoll's logits are not ONNX Runtime's.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import page
import redpoll

BLOCK, HEAD_SIZE, POSITIONS = 32, 64, 2048
PROMPT, TOKENS = 64, 64
TOLERANCES = {"fp32": 5e-4, "fp16": 2e-2}


@dataclass
class Size:
    title: str
    layers: int
    width: int
    hidden: int
    key_heads: int
    words: int

    @property
    def heads(self) -> int:
        return self.width // HEAD_SIZE

    @property
    def key_width(self) -> int:
        return self.key_heads * HEAD_SIZE


SIZES = {
    "135m": Size("SmolLM2-135M's size", 30, 576, 1536, 3, 49152),
    "1200m": Size("Llama 3.2 1B's size", 16, 2048, 8192, 8, 128256),
}


def random_blocks(rng: np.random.Generator, rows: int, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives codes, two to a byte, and scales that keep a product about as large as its input."""
    codes = np.frombuffer(rng.bytes(rows * depth // 2), np.uint8).reshape(rows, -1, BLOCK // 2)
    signs = rng.choice(np.float32([-1, 1]), codes.shape[:2])
    return codes, signs * np.float32(0.2 / np.sqrt(depth))


class Graph:
    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def name_of(self, x: str | np.ndarray) -> str:
        if isinstance(x, str):
            return x
        self.constants.append(numpy_helper.from_array(np.asarray(x), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, op: str, *inputs: str | np.ndarray, more=(), **attributes) -> str:
        """Returns the name of the first output, and `more` names the others."""
        domain, _, op = op.rpartition(".")
        outputs = [f"t{len(self.nodes)}", *more]
        names = [self.name_of(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def linear(self, x: str, depth: int, rows: int) -> str:
        codes, scales = random_blocks(self.rng, rows, depth)
        shape = {"K": depth, "N": rows, "bits": 4, "block_size": BLOCK}
        return self.add("com.microsoft.MatMulNBits", x, codes, scales.ravel(), **shape)

    def add_and_normalise(self, x: str, y: str, width: int) -> tuple[str, str]:
        total = f"sum{len(self.nodes)}"
        op = "com.microsoft.SkipSimplifiedLayerNormalization"
        return total, self.add(op, x, y, np.ones(width, np.float32), more=["", "", total])


def write_onnx(size: Size, path: Path) -> None:
    g, width = Graph(), size.width
    port = helper.make_tensor_value_info
    inputs = [port(name, TensorProto.INT64, [1, name]) for name in ("input_ids", "attention_mask")]
    outputs = [port("logits", TensorProto.FLOAT, [1, "input_ids", size.words])]

    count = g.add("ReduceSum", "attention_mask", np.int64([1]), keepdims=0)
    last = g.add("Sub", count, np.int64([1]))
    total = g.add("Gather", g.add("Shape", "attention_mask"), np.int64(1))
    turns = np.arange(POSITIONS)[:, None] * 1e4 ** (-np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    shared = [g.add("Cast", length, to=TensorProto.INT32) for length in (last, total)]
    shared += [g.name_of(np.float32(table)) for table in (np.cos(turns), np.sin(turns))]

    codes, scales = random_blocks(g.rng, size.words, width)
    table = codes.reshape(size.words, -1), "input_ids", scales
    x = g.add("com.microsoft.GatherBlockQuantized", *table, bits=4, block_size=BLOCK)
    y = g.add("SimplifiedLayerNormalization", x, np.ones(width, np.float32))
    for layer in range(size.layers):
        pasts, presents = (
            [f"{stem}.{layer}.{part}" for part in ("key", "value")]
            for stem in ("past_key_values", "present")
        )
        for ports, names, length in (inputs, pasts, "past"), (outputs, presents, "attention_mask"):
            shape = [1, size.key_heads, length, HEAD_SIZE]
            ports += [port(name, TensorProto.FLOAT, shape) for name in names]
        y = g.add(
            "com.microsoft.GroupQueryAttention",
            *(g.linear(y, width, width + 2 * size.key_width), "", "", *pasts, *shared),
            more=presents,
            num_heads=size.heads,
            kv_num_heads=size.key_heads,
            do_rotary=1,
        )
        x, y = g.add_and_normalise(x, g.linear(y, width, width), width)
        gate, up = (g.linear(y, width, size.hidden) for _ in range(2))
        y = g.add("Mul", g.add("Mul", gate, g.add("Sigmoid", gate)), up)
        x, y = g.add_and_normalise(x, g.linear(y, size.hidden, width), width)
    g.linear(y, width, size.words)
    g.nodes[-1].output[0] = "logits"

    graph = helper.make_graph(g.nodes, "decoder", inputs, outputs, g.constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def write_gguf(size: Size, path: Path) -> None:
    rng, width = np.random.default_rng(0), size.width
    file = gguf.GGUFWriter(path, "llama")
    file.add_block_count(size.layers)
    file.add_context_length(POSITIONS)
    file.add_embedding_length(width)
    file.add_feed_forward_length(size.hidden)
    file.add_head_count(size.heads)
    file.add_head_count_kv(size.key_heads)
    file.add_layer_norm_rms_eps(1e-5)
    file.add_vocab_size(size.words)
    file.add_tokenizer_model("none")

    matrices = {"token_embd": (size.words, width)}
    norms = ["output_norm"]
    for block in (f"blk.{layer}" for layer in range(size.layers)):
        norms += [f"{block}.attn_norm", f"{block}.ffn_norm"]
        matrices |= {f"{block}.attn_{part}": (width, width) for part in ("q", "output")}
        matrices |= {f"{block}.attn_{part}": (size.key_width, width) for part in ("k", "v")}
        matrices |= {f"{block}.ffn_{part}": (size.hidden, width) for part in ("gate", "up")}
        matrices[f"{block}.ffn_down"] = width, size.hidden
    for name in norms:
        file.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name, (rows, depth) in matrices.items():
        codes, scales = random_blocks(rng, rows, depth)
        blocks = np.concatenate([np.float16(scales)[..., None].view(np.uint8), codes], axis=-1)
        kind = gguf.GGMLQuantizationType.Q4_0
        file.add_tensor(f"{name}.weight", blocks.reshape(rows, -1), raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def logit_error(size: Size, path: Path, device: str, precision: str) -> float:
    """Compares the logits of one token after a prompt with those that ONNX Runtime gives."""
    import onnxruntime

    ids = np.arange(PROMPT + 1)[None]
    mask = np.ones_like(ids)
    ours = redpoll.InferenceSession(path, device, precision, states="cache")
    ours.run(None, {"input_ids": ids[:, :-1], "attention_mask": mask[:, :-1]})
    found = ours.run(None, {"input_ids": ids[:, -1:], "attention_mask": mask})[0][0, -1]
    peer = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    empty = np.zeros((1, size.key_heads, 0, HEAD_SIZE), np.float32)
    feeds = {port.name: empty for port in peer.get_inputs()}
    expected = peer.run(["logits"], feeds | {"input_ids": ids, "attention_mask": mask})[0][0, -1]
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def time_redpoll(path: Path, arguments: argparse.Namespace) -> list[float]:
    """Gives tokens a second, after the prompt and in it."""
    command = [arguments.tool, "bench", path, "--json", "--device", arguments.device]
    command += ["--precision", arguments.precision, f"--prompt={PROMPT}", f"--tokens={TOKENS}"]
    result = json.loads(subprocess.check_output(command))
    return [result["tokens_per_second"], result["prompt_tokens_per_second"]]


def time_llama(path: Path, arguments: argparse.Namespace) -> list[float]:
    command = [arguments.llama_bench, "-m", path, "-o", "json", "-ngl", "99", "-r", "3"]
    command += ["-p", str(PROMPT), "-n", str(TOKENS)]
    prompt, tokens = json.loads(subprocess.check_output(command))
    if not tokens["gpu_info"]:
        sys.exit("llama.cpp found no GPU")
    return [tokens["avg_ts"], prompt["avg_ts"]]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--tool", default="build/redpoll")
    parser.add_argument("--llama-bench", default="llama-bench")
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--precision", choices=TOLERANCES, default="fp16")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"

    rows, status = [], 0
    for name in arguments.only:
        size, ours = SIZES[name], arguments.folder / f"decoder_{name}.onnx"
        theirs = ours.with_suffix(".gguf")
        for path, write in (ours, write_onnx), (theirs, write_gguf):
            if not path.exists():
                write(size, path)
        error = logit_error(size, ours, arguments.device, arguments.precision)
        status |= not error <= TOLERANCES[arguments.precision]
        rates = zip(time_redpoll(ours, arguments), time_llama(theirs, arguments), strict=True)
        rows.append([size.title, *(f"{r:,.0f}" for pair in rates for r in pair), f"{error:.1e}"])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    heading = ["Decoder", "Redpoll, tokens/s", "llama.cpp, tokens/s"]
    heading += ["Redpoll, prompt tokens/s", "llama.cpp, prompt tokens/s", "Error of the logits"]
    print(page.table(heading, rows))
    return status


if __name__ == "__main__":
    sys.exit(main())
