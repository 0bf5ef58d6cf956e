#!/usr/bin/env bash
# Usage: test-drivers.sh [swiftshader|rusticl COMMAND...]
# Runs a sample of the GPU tests on two more drivers that need no GPU, or else one command on one.
# They are unpacked apart from the system's drivers, so that no other test finds them.
set -euo pipefail
cd "$(dirname "$0")/.."

root=${REDPOLL_BOARDS:-$PWD/build-boards}/amd64
scripts/install-packages.sh drivers
scripts/boards/unpack.sh "$root" amd64 chromium-common mesa-opencl-icd
export REDPOLL_CACHE_DIR=

swiftshader() {
    VK_ICD_FILENAMES=$root/usr/lib/chromium/vk_swiftshader_icd.json REDPOLL_TEST_DEVICE=vulkan "$@"
}

rusticl() {
    LD_LIBRARY_PATH=$root/usr/lib/x86_64-linux-gnu OCL_ICD_VENDORS=$root/etc/OpenCL/vendors/rusticl.icd \
        RUSTICL_ENABLE=llvmpipe REDPOLL_TEST_DEVICE=opencl "$@"
}

sample() {
    local driver=$1 api=$2
    "$driver" build/tests/c/test_device_kernels
    "$driver" build/tests/c/test_gpu_algorithms "$api" 1 40000 test_other_types
    "$driver" build/tests/c/test_gpu_algorithms "$api" 1 40000 test_board_algorithms
    "$driver" "${VENV:-.venv}/bin/python" -m pytest --quiet -p no:cacheprovider \
        tests/python/onnx/test_real_onnx_models.py -k "$api and (mnist or squeezenet)"
}

if [ $# -gt 0 ]; then
    "$@"
else
    sample swiftshader vulkan
    sample rusticl opencl
fi
