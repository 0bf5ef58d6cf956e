"""The examples that stream a decoder's text, on small models that stand in for trained ones."""

import json
import wave

import numpy as np
import onnxruntime

import decoders
from oracle import parse_model


def write_tokenizer(folder, count, special):
    """Token n is the word "wn", and the special ones come last. Any other word is token 0."""
    words = [f"w{n}" for n in range(count - len(special))] + special
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": words.index(word), "content": word, "special": True} for word in special]
    vocabulary = {word: n for n, word in enumerate(words)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [token | flags for token in added],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def test_chat_answers_in_the_light_of_all_that_was_said(python_example, tmp_path):
    decoder = decoders.Decoder.of(decoders.group_query)
    (tmp_path / "model.onnx").write_bytes(decoder.model)
    write_tokenizer(tmp_path, decoders.WORDS, ["<|im_start|>", "<|im_end|>"])
    options = ["--system", "w1", "--tokens", "3"]
    done = python_example("decoders/chat.py", "model.onnx", *options, typed="w5 w6\nw7\n")

    oracle = onnxruntime.InferenceSession(decoder.model)
    start, end = decoders.WORDS - 2, decoders.WORDS - 1
    ids, answers = [start, 0, 1], []
    for question in [5, 6], [7]:
        ids += [end, start, 0, *question, end, start, 0]
        for _ in range(3):
            feeds = {"input_ids": np.int64([ids]), "attention_mask": np.int64([[1] * len(ids)])}
            ids.append(oracle.run(None, feeds | decoder.empty_cache)[0][0, -1].argmax())
        answers.append([f"w{n}" for n in ids[-3:] if n != start])
    assert [line.split() for line in done.stdout.splitlines()] == answers


# The first token of this Whisper is the loudest band of its clip, and the next ends the text.
WHISPER = {
    "encoder_model": """g (float[1, 80, 3000] features) => (float[1, 80] levels)
        <int64[1] time = {2}> { levels = ReduceMean<keepdims = 0>(features, time) }""",
    "decoder_model": """g (int64[1, 4] input_ids, float[1, 80] encoder_hidden_states)
            => (float[1, 1, 80] logits, float[1, 1, 85] "present.encoder")
            <int64[1] first = {0}, int64 end = {84}, int64 size = {85}, float[2] flags = {0, 1},
             int64[3] shape = {1, 1, 85}> {
        logits = Unsqueeze(encoder_hidden_states, first)
        ending = OneHot(end, size, flags)
        "present.encoder" = Reshape(ending, shape)
    }""",
    "decoder_with_past_model": """
        g (int64[1, 1] input_ids, float[1, 1, n] "past_key_values.encoder")
        => (float[1, 1, n] logits) { logits = Identity("past_key_values.encoder") }""",
}


def test_each_clip_of_a_wav_file_is_transcribed(python_example, tmp_path):
    for name, text in WHISPER.items():
        (tmp_path / f"{name}.onnx").write_bytes(parse_model(text))
    special = ["startoftranscript", "en", "transcribe", "notimestamps", "endoftext"]
    write_tokenizer(tmp_path, 85, [f"<|{word}|>" for word in special])
    time = np.arange(40 * 11025) / 11025
    tones = np.sin(2 * np.pi * np.where(time < 30, 1000, 335) * time)
    with wave.open(str(tmp_path / "tones.wav"), "wb") as file:
        file.setparams((2, 2, 11025, 0, "NONE", ""))
        file.writeframes((9000 * tones).astype("<i2").repeat(2).tobytes())

    # Below 1 kHz, the peaks of Whisper's 80 bands are 37.2 Hz apart.
    done = python_example("decoders/transcribe.py", ".", "tones.wav")
    assert done.stdout.replace(" ", "") == "w26w8\n"
    refused = python_example("decoders/transcribe.py", ".", "tokenizer.json", status=2)
    assert "as a WAV file" in refused.stderr
