#!/bin/sh
# Usage: coverage.sh [COMMAND...]
# Prints the share of the library's lines that the tests run, for each folder and in all. With a
# COMMAND, it runs that in place of `make test`. The lines themselves are in build-coverage/report/.
set -eu
cd "$(dirname "$0")/.."

venv=${VENV:-.venv}
export REDPOLL_BUILD=build-coverage
flags="-DREDPOLL_TESTS=ON -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='-O1 --coverage -fprofile-update=atomic'"

[ -x "$venv/bin/python" ] || make VENV="$venv" "$venv/installed"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check gcovr
[ ! -d $REDPOLL_BUILD ] || find $REDPOLL_BUILD -name '*.gcda' -delete

status=0
if [ $# -gt 0 ]; then
    make BUILD=$REDPOLL_BUILD CMAKE_FLAGS="$flags"
    "$@" || status=$?
else
    # Those two examine and link the binaries, to which gcov adds symbols.
    make BUILD=$REDPOLL_BUILD CMAKE_FLAGS="$flags" VENV="$venv" test \
        PYTEST_FLAGS="--ignore tests/python/project/test_packages.py --ignore tests/python/project/test_structure.py" || status=$?
fi

# A file that is compiled for several instruction sets counts once.
mkdir -p $REDPOLL_BUILD/report
"$venv/bin/python" -m gcovr $REDPOLL_BUILD/src --filter src/ -j "$(nproc)" \
    --merge-mode-functions merge-use-line-min --merge-lines \
    --gcov-ignore-parse-errors suspicious_hits.warn_once_per_file \
    --csv $REDPOLL_BUILD/report/lines.csv --html-details $REDPOLL_BUILD/report/index.html
awk -F, 'function row(name, ran, lines) { return sprintf("%-14s %6d of %6d  %5.1f%%", name, ran, lines, 100 * ran / lines) }
    NR > 1 { split($1, path, "/"); lines[path[2]] += $2; ran[path[2]] += $3; all += $2; all_ran += $3 }
    END {
        for (folder in lines) print row("src/" folder, ran[folder], lines[folder]) | "sort"
        close("sort")
        print row("The library", all_ran, all)
    }' $REDPOLL_BUILD/report/lines.csv
exit $status
