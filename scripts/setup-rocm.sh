#!/bin/sh
# Puts into .rocm the real HIP that tests/e2e/test_real_hip.py checks keel against. It changes
# nothing else, and going without is never an error: those tests are then skipped.
#
#   headers   from Debian's testing and experimental suites, which have different versions
#   runtime   from conda-forge, if micromamba is installed
set -eu
cd "$(dirname "$0")/.."

get_runtime() {
    command -v micromamba >/dev/null &&
        micromamba create --quiet --yes --prefix "$PWD/.rocm/runtime" --channel conda-forge \
            hip-runtime-amd >/dev/null
}

mkdir -p .rocm/headers
for suite in testing experimental; do
    folder=.rocm/headers/$suite
    [ -d $folder ] || scripts/unpack-debian.sh $suite $folder libamdhip64-dev 2>/dev/null ||
        echo "setup: going on without $folder" >&2
done
[ -e .rocm/runtime/lib/libamdhip64.so ] || get_runtime || echo "setup: going on without .rocm/runtime" >&2
