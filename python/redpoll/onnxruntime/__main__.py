"""python -m redpoll.onnxruntime SCRIPT runs a program with Redpoll in ONNX Runtime's place."""

from .._stand_in import run_program
from . import install

run_program("redpoll.onnxruntime", install)
