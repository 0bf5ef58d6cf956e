#!/usr/bin/env bash
# Usage: unpack.sh FOLDER ARCHITECTURE PACKAGE[/SUITE]...
# Unpacks Debian's packages into a folder, once, and leaves the system's drivers alone.
set -euo pipefail

mkdir -p "$1"
cd "$1"
architecture=$2
shift 2
[ "$(cat unpacked 2>/dev/null)" != "$*" ] || exit 0

mkdir -p apt/{lists/partial,none}
# shellcheck disable=SC2016 # The format is apt's.
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
if [ -z "$mirror" ]; then
    echo "expected Debian 12 (bookworm) among apt's sources" >&2
    exit 1
fi
for suite in bookworm $(printf '%s\n' "$@" | sed -n 's|.*/||p' | sort -u); do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >apt/sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o "Dir::Etc::SourceParts=$PWD/apt/none"
    -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::State::status=/dev/null" -o "Dir::Cache=$PWD/apt"
    -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none
    -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture")
"${apt[@]}" update
(cd apt && "${apt[@]}" download "$@")
for package in apt/*.deb; do dpkg-deb --extract "$package" .; done
[ -e lib ] || ln -s usr/lib lib
rm -r apt
echo "$*" >unpacked
