#!/bin/sh
# Puts into .vulkan what the tests need of Vulkan and Debian 12 has only in older versions. It
# changes nothing else, and going without is never an error: those tests are then skipped.
#
#   matrices   from conda-forge, if micromamba is installed: glslc, lavapipe and the validation
#              layer with cooperative matrices
#   radv       from bookworm-backports: RADV that knows RDNA 3.5 and RDNA 4
set -eu
cd "$(dirname "$0")/.."

get_matrices() {
    command -v micromamba >/dev/null &&
        micromamba create --quiet --yes --prefix "$PWD/.vulkan/matrices" --channel conda-forge \
            shaderc mesa-lavapipe vulkan-validation-layers >/dev/null
}

get_radv() {
    grep -qx VERSION_CODENAME=bookworm /etc/os-release &&
        scripts/unpack-debian.sh bookworm-backports .vulkan/radv mesa-vulkan-drivers libdrm2 \
            libdrm-amdgpu1
}

mkdir -p .vulkan
[ -e .vulkan/matrices/bin/glslc ] || get_matrices || echo "setup: going on without .vulkan/matrices" >&2
[ -d .vulkan/radv ] || get_radv 2>/dev/null || echo "setup: going on without .vulkan/radv" >&2
