"""Runs Arm NN itself, through armnn_oracle.cpp: `scripts/install-packages.sh armnn` installs it."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np

import redpoll


class _Port(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("data", ctypes.c_void_p), ("size", ctypes.c_size_t)]


class ArmnnError(Exception):
    pass


class Armnn:
    def __init__(self, folder):
        source, library = Path(__file__).with_suffix(".cpp"), folder / "armnn_oracle.so"
        links = ["-larmnn", "-larmnnSerializer", "-larmnnTfLiteParser"]
        subprocess.run(
            ["g++", "-std=c++17", "-shared", "-fPIC", "-o", library, source, *links], check=True
        )
        self.library = ctypes.CDLL(library)
        self.library.convert.restype = self.library.run.restype = ctypes.c_char_p

    def convert(self, tflite_path, armnn_path):
        if complaint := self.library.convert(os.fsencode(tflite_path), os.fsencode(armnn_path)):
            raise ArmnnError(complaint)

    def run(self, model, feeds):
        """Returns the results of the reference back end. It checks the size of each."""
        ports = redpoll.InferenceSession(model, "reference").get_outputs()
        outputs = {port.name: np.zeros([n or 1 for n in port.shape], port.dtype) for port in ports}
        arrays = [*((name, np.ascontiguousarray(x)) for name, x in feeds.items()), *outputs.items()]
        listed = (_Port * len(arrays))(*((n.encode(), x.ctypes.data, x.nbytes) for n, x in arrays))
        size, input_count, output_count = map(ctypes.c_size_t, map(len, (model, feeds, outputs)))
        if complaint := self.library.run(model, size, listed, input_count, output_count):
            raise ArmnnError(complaint)
        return list(outputs.values())
