#!/bin/sh
# Usage: test-wheel.sh
# Has pip build the latest commit from its git URL, and uses the wheel outside the checkout.
# It needs what `make test` and `.ci/run venv` install.
set -eu
cd "$(dirname "$0")/.."
root=$PWD
tools=${VENV:-$root/.venv}/bin
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH REDPOLL_LIBRARY
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# Optimising would take most of the time, and has no bearing on the packaging.
"$tools/pip" wheel --no-deps --config-settings cmake.build-type=None "git+file://$root"
"$tools/python" -m venv --without-pip user
"$tools/pip" --python user/bin/python install redpoll-*.whl

cp "$root/demo/upscaler.onnx" "$root/demo/cat.png" .
cat >use.py <<'END'
import pickle

import numpy as np

import redpoll

session: redpoll.InferenceSession = pickle.loads(pickle.dumps(redpoll.InferenceSession("upscaler.onnx")))
picture = np.random.default_rng(0).random((1, 3, 1, 1), np.float32) * np.ones((16, 16), np.float32)
(large,) = session.run(None, {"picture": picture})
assert large.shape == (1, 3, 32, 32) and abs(large[..., 16, 16] - picture[..., 0, 0]).max() < 0.02
np.save("in.npy", picture)
np.save("out.npy", large)
END
user/bin/python use.py
"$tools/mypy" --strict --python-executable user/bin/python use.py
echo 'import ctypes; assert ctypes.CDLL("/absent/libtensorflowlite_c.so").TfLiteSchemaVersion()' >load.py
user/bin/python -m redpoll.litert load.py
echo 'import importlib.metadata as m, onnxruntime as o; assert m.version("onnxruntime") == o.__version__' >stand_in.py
user/bin/python -m redpoll.onnxruntime stand_in.py
user/bin/redpoll run upscaler.onnx -i cat.png -o large.png
user/bin/ExecuteNetwork -c GpuAcc,CpuAcc -m upscaler.onnx -d in.npy -C out.npy -N
