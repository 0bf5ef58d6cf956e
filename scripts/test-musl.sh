#!/bin/sh
# Builds the library against musl, the C library of small root file systems, and runs the C tests.
# The build has no GPU support, because this system's drivers are made for glibc.
# `install-packages.sh musl` installs the compiler, on Debian.
set -eu
cd "$(dirname "$0")/.."
build=$PWD/build-musl

# Debian packages cmocka for glibc only, so this compiles its source package. apt keeps its lists in
# the build folder, and the system's own stay as they are.
cmocka=$build/cmocka
if [ ! -f "$cmocka/built/src/libcmocka-static.a" ]; then
    rm -rf "$cmocka"
    mkdir -p "$cmocka/lists/partial"
    (
        cd "$cmocka"
        # shellcheck disable=SC2016 # These are apt's variables.
        apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
            'Created-By: Packages' 'Origin: Debian' | sort -u >sources.list
        cat >apt.conf <<END
Dir::Etc::SourceList "$PWD/sources.list"; Dir::Etc::SourceParts "-";
Dir::State::Lists "$PWD/lists"; Dir::Cache "$PWD"; APT::Sandbox::User "$(id -un)";
END
        apt-get -qq -c apt.conf update
        apt-get -qq -c apt.conf source cmocka >/dev/null
        cmake -S cmocka-*/ -B built -GNinja -DCMAKE_C_COMPILER=musl-gcc -DWITH_STATIC_LIB=ON \
            -DWITH_EXAMPLES=OFF >/dev/null
        cmake --build built --target cmocka-static
    )
fi

cmake -S . -B "$build" -GNinja --log-level=WARNING -DCMAKE_C_COMPILER=musl-gcc \
    -DCMAKE_BUILD_TYPE=None -DREDPOLL_WERROR=ON -DREDPOLL_GPU=OFF -DREDPOLL_TOOL=OFF \
    -DREDPOLL_TESTS=ON -DCMOCKA_LIBRARY="$cmocka/built/src/libcmocka-static.a" \
    -DCMAKE_C_STANDARD_INCLUDE_DIRECTORIES="$(echo "$cmocka"/cmocka-*/include)"
cd "$build"
# Only the tests: the examples use libraries that this system has for glibc alone.
ctest --show-only | sed -n 's/^ *Test *#[0-9]*: //p' | xargs ninja libredpoll.so
REDPOLL_TEST_CASES=${REDPOLL_TEST_CASES:-10} ctest --output-on-failure --no-tests=error \
    --parallel "$(nproc)"
