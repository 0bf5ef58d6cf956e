#!/bin/sh
# Usage: test-arm.sh arm64|armhf
# Cross-builds for one Arm target in build-TARGET, and runs the CPU's kernel tests under qemu,
# and some real models if REDPOLL_MODELS names their folder.
# `install-packages.sh arm` installs the compilers and the emulator, on Debian.
set -eu
cd "$(dirname "$0")/.."

case ${1-} in
arm64) triple=aarch64-linux-gnu machine=aarch64 ;;
armhf) triple=arm-linux-gnueabihf machine=arm ;;
*)
    echo "expected arm64 or armhf, but got '${1-}'" >&2
    exit 2
    ;;
esac
build=$PWD/build-$1
libraries=$build/cmocka/usr/lib/$triple

# The target's cmocka is unpacked in the build folder, so the system needs no foreign architecture.
if [ ! -d "$libraries" ]; then
    mkdir -p "$build/cmocka/lists/partial"
    printf 'Dir::State::Lists "%s"; Dir::Cache "%s"; APT::Sandbox::User "%s";\n' \
        "$build/cmocka/lists" "$build/cmocka" "$(id -un)" >"$build/cmocka/apt.conf"
    apt="apt-get -qq -c apt.conf -o APT::Architecture=$1 -o APT::Architectures=$1"
    (cd "$build/cmocka" && $apt update && $apt download libcmocka0 &&
        dpkg-deb --extract libcmocka0_*.deb . && rm -r lists)
fi

cmake -S . -B "$build" -GNinja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=$machine -DCMAKE_C_COMPILER=$triple-gcc -DREDPOLL_WERROR=ON \
    -DREDPOLL_TESTS=ON -DREDPOLL_TOOL=OFF -DCMOCKA_LIBRARY="$libraries/libcmocka.so.0"
cmake --build "$build" --target test_cpu check_models

# "max" has every level of its architecture.
export QEMU_LD_PREFIX=/usr/$triple QEMU_CPU=max
REDPOLL_TEST_CASES=${REDPOLL_TEST_CASES:-10} qemu-$machine "$build/tests/c/test_cpu"
if [ -n "${REDPOLL_MODELS-}" ]; then
    cd "$REDPOLL_MODELS"
    qemu-$machine "$build/tests/c/check_models" mnist_cntk.onnx mlperf_resnet8_float.tflite \
        mlperf_kws_int8.tflite mlperf_anomaly_int8.tflite
fi
