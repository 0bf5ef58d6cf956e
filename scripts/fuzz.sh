#!/bin/sh
# Usage: fuzz.sh TARGET [LIBFUZZER_OPTION...]
# Builds a fuzzer in build-fuzz with Clang, and runs it. docs/internals/testing.md lists the targets.
# Without -max_total_time=SECONDS or -runs=N it runs until it finds a fault.
set -eu
cd "$(dirname "$0")/.."

target=${1:?expected a target, such as onnx}
shift

build="build-fuzz"
cmake -S . -B $build -GNinja --log-level=ERROR -DCMAKE_C_COMPILER=clang -DREDPOLL_FUZZ=ON \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1 -DREDPOLL_SANITIZE=address,undefined
cmake --build $build --target "fuzz_$target"
[ -d $build/seeds ] || "${VENV:-.venv}/bin/python" tests/fuzz/make_seeds.py $build/seeds

mkdir -p "$build/corpus/$target"
exec "$build/tests/fuzz/fuzz_$target" -artifact_prefix="$build/$target-" -timeout=40 \
    -malloc_limit_mb=2147483647 -entropic_scale_per_exec_time=1 "$@" "$build/corpus/$target" "$build/seeds/$target"
