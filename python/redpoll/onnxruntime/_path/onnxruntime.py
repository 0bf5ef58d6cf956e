"""What `import onnxruntime` finds in a worker that has inherited sys.path from install()."""

import sys

import redpoll.onnxruntime

del sys.modules[__name__]
redpoll.onnxruntime.install()
