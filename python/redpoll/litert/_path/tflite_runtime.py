"""What `import tflite_runtime` finds in a worker that has inherited sys.path from install()."""

import sys

import redpoll.litert

del sys.modules[__name__]
redpoll.litert.install()
