#!/bin/sh
# Usage: install-packages.sh GROUP...
# Installs the missing Debian or Ubuntu packages of the groups. On other systems, lists them.
set -eu

packages_of() {
    case $1 in
    build)
        echo gcc libc6-dev cmake ninja-build glslang-tools libvulkan-dev opencl-c-headers \
            libpng-dev libjpeg-dev
        ;;
    test)
        echo libcmocka-dev python3 python3-venv ca-certificates graphviz spirv-tools \
            mesa-vulkan-drivers vulkan-validationlayers ocl-icd-libopencl1 pocl-opencl-icd oclgrind \
            g++ pkgconf dpkg-dev file groff-base zsh fish
        ;;
    armnn) echo libarmnn-dev libarmnntfliteparser-dev libarmnn-cpuref-backend22 ;;
    drivers) echo libclc-15 libclang-common-15-dev libclang-cpp15 libllvmspirvlib15 ;;
    package) echo dpkg-dev file ;;
    lint) echo clang clang-format clang-tidy libclang-rt-dev shellcheck ;;
    musl) echo musl-tools dpkg-dev ;;
    arm)
        echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf \
            libc6-dev-armhf-cross qemu-user-static
        ;;
    *)
        echo "expected build, test, armnn, drivers, package, lint, musl or arm, but got '$1'" >&2
        exit 2
        ;;
    esac
}

wanted=
for group in "$@"; do
    wanted="$wanted $(packages_of "$group")"
done

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. If the build fails, install your system's form of:$wanted"
    exit 0
fi

missing=
for package in $wanted; do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
        grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
    as_root=sudo
    if ! command -v sudo >/dev/null; then
        echo "Packages are missing, and there is no sudo. As root, run: apt-get install$missing" >&2
        exit 1
    fi
fi

echo "Installing with apt-get:$missing"
# One unreachable source fails the update, but need not stop the install.
$as_root apt-get update -qq || true
# shellcheck disable=SC2086 # The list is meant to be split.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
