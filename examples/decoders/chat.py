"""Chats with a language model, and prints each answer as it comes.

The model is an ONNX decoder that was trained on ChatML, as SmolLM2 and Qwen are. docs/decoders.md
says how to get one. It needs tokenizers 1.0 or later.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import redpoll

START, END = "<|im_start|>", "<|im_end|>"


class Conversation:
    """The session keeps the keys and values of all that has been said."""

    def __init__(self, model, device):
        self.session = redpoll.InferenceSession(model, device, states="cache")
        self.names = [port.name for port in self.session.get_inputs()]
        self.length = 0

    def follow(self, ids):
        """Adds tokens to the conversation, and returns the likeliest next one."""
        past, self.length = self.length, self.length + len(ids)
        known = {
            "input_ids": np.int64([ids]),
            "attention_mask": np.ones((1, self.length), np.int64),
            "position_ids": np.arange(past, self.length, dtype=np.int64)[None],
        }
        (logits,) = self.session.run(["logits"], {name: known[name] for name in self.names})
        return int(logits[0, -1].argmax())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--tokenizer", type=Path, help="default: tokenizer.json beside the model")
    parser.add_argument("--system", default="You are a helpful assistant.")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    path = arguments.tokenizer or arguments.model.with_name("tokenizer.json")
    tokenizer = Tokenizer.from_file(str(path)).compile()
    conversation = Conversation(arguments.model, arguments.device)
    unsaid = f"{START}system\n{arguments.system}"
    print("Ask a question on each line.", file=sys.stderr)
    for line in sys.stdin:
        unsaid += f"{END}\n{START}user\n{line.strip()}{END}\n{START}assistant\n"
        token = conversation.follow(tokenizer.encode(unsaid, add_special_tokens=False).ids)
        unsaid, stream = "", tokenizer.decode_stream(skip_special_tokens=True)
        for _ in range(arguments.tokens):
            if token == tokenizer.token_to_id(END):
                break
            print(stream.step(token) or "", end="", flush=True)
            token = conversation.follow([token])
        print(flush=True)


if __name__ == "__main__":
    main()
