#!/bin/sh
# Usage: fuzz.sh onnx|tflite|spirv|tensor_file [LIBFUZZER_OPTION...]
# Builds the fuzzers in build-fuzz with Clang, and runs one.
# Without -max_total_time=SECONDS or -runs=N it runs until it finds a fault.
set -eu
cd "$(dirname "$0")/.."

case ${1-} in
onnx | tflite) program=fuzz_model ;;
spirv | tensor_file) program=fuzz_$1 ;;
*)
    echo "expected onnx, tflite, spirv or tensor_file, but got '${1-}'" >&2
    exit 2
    ;;
esac
target=$1
shift

build="build-fuzz"
cmake -S . -B $build -GNinja --log-level=WARNING -DCMAKE_C_COMPILER=clang -DREDPOLL_FUZZ=ON \
    -DREDPOLL_TESTS=ON -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1 \
    -DREDPOLL_SANITIZE=address,undefined
cmake --build $build --target fuzzers
[ -d $build/seeds ] || "${VENV:-.venv}/bin/python" tests/fuzz/make_seeds.py $build

mkdir -p "$build/corpus/$target"
# A large allocation fails, as on a small board, and must end in a clean error.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=32
exec "$build/tests/fuzz/$program" -artifact_prefix="$build/$target-" -timeout=20 \
    -malloc_limit_mb=2147483647 "$@" \
    "$build/corpus/$target" "$build/seeds/$target"
