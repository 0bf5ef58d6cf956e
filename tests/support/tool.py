"""Drives the redpoll command."""

import json
import subprocess

import numpy as np

from oracle import make_model, node

# Variables that hide every driver.
NO_GPU = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "OCL_ICD_VENDORS"], "absent")


class Tool:
    """Runs the command in a folder of its own."""

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder

    def __call__(self, *arguments, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [self.program, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, encoding="utf-8", timeout=600, **options)
        assert done.returncode == status, done.stderr
        # The validation layer's findings arrive as errors too.
        assert done.stderr.count("redpoll: error:") <= (status != 0), done.stderr
        return done

    def json(self, *arguments, status=0):
        def refuse(constant):
            raise ValueError(f"{constant} is not JSON")

        return json.loads(self(*arguments, "--json", status=status).stdout, parse_constant=refuse)

    def error(self, *arguments, status=1, **options):
        """Expects one message and no results."""
        done = self(*arguments, status=status, **options)
        assert not done.stdout
        assert done.stderr.startswith("redpoll: error: ")
        return done.stderr

    def write(self, name, contents):
        path = self.folder / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def save(self, name, array):
        with open(self.folder / name, "wb") as file:
            np.save(file, array)
        return self.folder / name

    def model(self, *arguments, **options):
        """Saves oracle.make_model()'s model."""
        return self.write("model.onnx", make_model(*arguments, **options))

    def identity(self, shape, dtype=np.float32):
        """A model that shows how a file was read."""
        return self.model([node("Identity", "x")], {"x": (dtype, shape)})

    def read(self, file, shape, *options, dtype=np.float32):
        """The tensor that the tool makes of a file."""
        self("run", self.identity(shape, dtype), "-d", "cpu", "-i", file, "-o", "y.npy", *options)
        return np.load(self.folder / "y.npy")

    def refusal(self, file, shape, *options, dtype=np.float32):
        return self.error("run", self.identity(shape, dtype), "-d", "cpu", "-i", file, *options)
