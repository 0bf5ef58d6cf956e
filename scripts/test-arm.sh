#!/bin/sh
# Usage: test-arm.sh aarch64|armhf
# Cross-builds for one Arm target, and runs the CPU's kernel tests and the tool under qemu, with
# real models if REDPOLL_MODELS names their folder. The aarch64 tool is the static one, and the
# armhf tool the one that loads drivers. On aarch64 it also fails if an inner loop spills.
# `install-packages.sh arm` installs the compilers and the emulator, on Debian.
set -eu
cd "$(dirname "$0")/.."

expect() {
    wanted=$1
    shift
    output=$("$@")
    if ! printf '%s\n' "$output" | grep -q -- "$wanted"; then
        printf 'expected "%s" from %s, but got:\n%s\n' "$wanted" "$*" "$output" >&2
        exit 1
    fi
}

# In a root folder that holds the tool, the model, the picture and the labels. Only root can hide
# the system's files, and then the emulator, which is static too, must be there as well.
check_static_tool() {
    expect 'no dynamic section' readelf --dynamic "$build/redpoll"
    expect 'no GPU support' "$qemu" "$build/redpoll" doctor
    [ -n "${REDPOLL_MODELS-}" ] || return 0
    root=$build/root
    rm -rf "$root"
    mkdir "$root"
    set -- squeezenet_fp16.onnx cat_chelsea.png imagenet_labels_1001.txt
    cp "$build/redpoll" "$(command -v "$qemu")" "$root"
    (cd "$REDPOLL_MODELS" && cp "$@" "$root")
    enter="env -C $root"
    [ "$(id -u)" != 0 ] || enter="$(command -v chroot) $root"
    # shellcheck disable=SC2086 # The command is meant to be split.
    expect '^Egyptian cat' env -i QEMU_CPU=cortex-a53 $enter "./$qemu" ./redpoll run "$1" \
        -i "$2" --labels "$3" --top 1 --bgr --mean 0 --std 1
    echo "The static tool says: $output"
}

# The emulator must really offer the extensions, or their tests would pass by running nothing.
check_extensions() {
    expect 'OK ] what_halves_cannot_hold' "$qemu" "$build/tests/c/test_cpu_halves"
    expect 'level neoni8mm' env REDPOLL_TEST_CASES=0 "$qemu" "$build/tests/c/test_cpu_algorithms"
    python3 bench/arm_estimates.py "$build" --spills
}

check_dynamic_tool() {
    if readelf --dynamic "$build/redpoll" | grep NEEDED | grep -v 'lib[cm]\.so\|ld-linux'; then
        echo "the tool needs more than the C library" >&2
        exit 1
    fi
    expect 'library-missing\|library-architecture' "$qemu" "$build/redpoll" doctor
    expect 'library-lacks-api' env REDPOLL_OPENCL_LIBRARY="$build/tests/c/fakes/libfake_vulkan.so" \
        "$qemu" "$build/redpoll" doctor
}

case ${1-} in
aarch64) kind=static qemu=qemu-aarch64-static triple=aarch64-linux-gnu build=$PWD/build-aarch64-static more=test_cpu_halves ;;
armhf) kind='' qemu=qemu-arm-static triple=arm-linux-gnueabihf build=$PWD/build-armhf more=fake_vulkan ;;
*)
    echo "expected aarch64 or armhf, but got '${1-}'" >&2
    exit 2
    ;;
esac
tests="test_cpu_algorithms test_cpu_cores test_cpu_groups test_cpu_vectors"
TARGETS="$tests check_models ${more-}" scripts/cross-build.sh "$1" $kind -DREDPOLL_WERROR=ON \
    -DREDPOLL_TESTS=ON

# "max" has every level of its architecture.
export QEMU_LD_PREFIX="/usr/$triple" QEMU_CPU=max
if [ -n "$kind" ]; then check_static_tool; else check_dynamic_tool; fi
if [ "$1" = aarch64 ]; then check_extensions; fi
for test in $tests; do
    REDPOLL_TEST_CASES=${REDPOLL_TEST_CASES:-10} $qemu "$build/tests/c/$test"
done
if [ -n "${REDPOLL_MODELS-}" ]; then
    cd "$REDPOLL_MODELS"
    $qemu "$build/tests/c/check_models" mnist_cntk.onnx mlperf_resnet8_float.tflite \
        mlperf_kws_int8.tflite mlperf_anomaly_int8.tflite
fi
