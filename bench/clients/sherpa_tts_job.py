"""Speaks four sentences in a voice of Piper's. Its noise is off, so two runs can be compared."""

import json
import sys
from pathlib import Path

import job
import numpy as np
import sherpa_onnx

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# sherpa-onnx leaves it to its caller to turn job.SENTENCES into phonemes.
PHONEMES = [
    "ðə fˈɛɹi lˈiːvz æɾə kwˈɔːɹɾɚ pˈæst nˈaɪn.",  # noqa: RUF001
    "bɹˈɪŋ ɐ wˈɔːɹm kˈoʊt, sˈɪns ðə wˈɪnd ɪz kˈoʊld ˌɔn dˈɛk.",  # noqa: RUF001
    "tˈɪkɪts ɑːɹ sˈoʊld æt ðə hˈɑːɹbɚ.",  # noqa: RUF001
    "ɐ smˈɔːl bɹˈaʊn fˈɪntʃ sˈæt ɔnðə ɹˈeɪl fɚðə hˈoʊl ʌvðə kɹˈɔsɪŋ.",  # noqa: RUF001
]


def convert():
    """sherpa-onnx wants the voice's settings in the model, and its phonemes in a file."""
    import onnx

    about = json.loads(
        job.download("rhasspy/piper-voices", f"{VOICE}.json", "piper.onnx.json").read_text("utf-8")
    )
    lines = [f"{phoneme} {ids[0]}\n" for phoneme, ids in about["phoneme_id_map"].items()]
    tokens.write_text("".join(lines), "utf-8")
    voice = onnx.load(job.download("rhasspy/piper-voices", VOICE, "piper.onnx"))
    properties = {
        "model_type": "vits",
        "comment": "piper",
        "language": "English",
        "voice": about["espeak"]["voice"],
        "has_espeak": "1",
        "n_speakers": str(about["num_speakers"]),
        "sample_rate": str(about["audio"]["sample_rate"]),
    }
    onnx.helper.set_model_props(voice, properties)
    onnx.save(voice, model)


def work():
    config = sherpa_onnx.GenerationConfig()
    config.phoneme_codepoints = [list(map(ord, sentence)) for sentence in PHONEMES]
    audio = np.float32(speaker.generate(" ".join(job.SENTENCES), config).samples)
    assert audio.any()
    return {"audio": audio}


model, tokens = Path(sys.argv[1], "sherpa_piper.onnx"), Path(sys.argv[1], "sherpa_tokens.txt")
if not model.exists():
    convert()
vits = sherpa_onnx.OfflineTtsVitsModelConfig(
    model=str(model),
    tokens=str(tokens),
    noise_scale=0,
    noise_scale_w=0,
)
speaker = sherpa_onnx.OfflineTts(
    sherpa_onnx.OfflineTtsConfig(sherpa_onnx.OfflineTtsModelConfig(vits))
)
job.finish(work)
