"""Embeds 64 paragraphs of the manual with MiniLM, eight at a time."""

import job
import numpy as np
from fastembed import TextEmbedding


def work():
    return {"vectors": np.stack(list(embedder.embed(paragraphs, batch_size=8)))}


for name in "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json":
    job.download("Xenova/all-MiniLM-L6-v2", name, f"minilm/{name}")
folder = job.download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", "minilm/model.onnx").parent
paragraphs = (job.ROOT / "docs/devices.md").read_text("utf-8").split("\n\n")[:64]
embedder = TextEmbedding(
    "sentence-transformers/all-MiniLM-L6-v2", str(folder), specific_model_path=str(folder)
)
job.finish(work)
