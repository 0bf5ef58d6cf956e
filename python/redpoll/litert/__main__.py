"""python -m redpoll.litert SCRIPT runs a program with Redpoll in LiteRT's place."""

from .._stand_in import run_program
from . import install

run_program("redpoll.litert", install)
