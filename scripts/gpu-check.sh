#!/bin/sh
# Checks keel on this machine's GPUs: every kernel against the reference, every architecture against
# its recorded logits, the real model against the CPU and transformers, and memory against the plan.
#
#   [DEVICES="CUDA0 Vulkan0"] [SPLITS="CUDA0,Vulkan0 CUDA0,CUDA0"] scripts/gpu-check.sh [PYTEST_ARGUMENTS]
#
# With KEEL_BUILD set it builds and installs nothing, and uses that build with python3's packages.
set -eu
cd "$(dirname "$0")/.."
python=python3
if [ -z "${KEEL_BUILD:-}" ]; then
    scripts/setup.sh test
    cmake -B build -DKEEL_TESTS=ON
    cmake --build build --parallel "$(nproc)" --target keel test_gpu test_vulkan_ops logits tokenize
    KEEL_BUILD=build
    python=.venv/bin/python
fi
export KEEL_BUILD

# The programs that check kernels take the first device of each back end.
devices=${DEVICES:-$("$KEEL_BUILD/keel" serve --list-devices | sed -n 's/^ *\([A-Za-z]*0\):.*/\1/p')}
if [ -z "$devices" ]; then
    echo "keel finds no GPU; \`$KEEL_BUILD/keel serve --list-devices -v\` says why" >&2
    exit 1
fi

# Tests that read the driver's count of memory must be alone on the GPU, whatever the arguments say.
side_by_side='' alone=''
if "$python" -c 'import xdist' 2>/dev/null; then
    side_by_side='-n 6' alone='-n 0'
fi

for device in $devices; do
    case $device in
    Vulkan*) set_of_ops="test_vulkan_ops --real" ;;
    *) set_of_ops="test_gpu --real $device" ;;
    esac
    # In shares, since most of the time goes to the reference and to compiling pipelines.
    # shellcheck disable=SC2086 # the program and its arguments
    seq 0 11 | xargs -P 12 -I N env KEEL_TEST_SHARE=N/12 "$KEEL_BUILD/tests/"$set_of_ops

    export KEEL_TEST_DEVICE="$device"
    # shellcheck disable=SC2086 # none or two words
    "$python" -m pytest -m '' $side_by_side \
        -k "$device or answers_as_on_the_cpu or (moves_between and GPU)" "$@" \
        tests/e2e/test_gpu.py tests/e2e/test_architectures.py tests/e2e/test_famil*.py \
        tests/e2e/test_real_model.py tests/e2e/test_slots.py
    # shellcheck disable=SC2086 # likewise
    "$python" -m pytest -m '' -k gpu_memory "$@" $alone tests/e2e/test_gpu.py
done

# Two stages, for which one card is enough: through its first driver twice, and through two drivers.
first=$(echo "$devices" | xargs | cut -d ' ' -f 1)
# shellcheck disable=SC2086 # likewise
for split in ${SPLITS-$(for device in $devices; do echo "$first,$device"; done)}; do
    export KEEL_TEST_DEVICE="${split%%,*}" KEEL_TEST_SPLIT="$split"
    "$python" -m pytest -m '' $side_by_side -k 'real_stages and not their_plans' "$@" \
        tests/e2e/test_gpus.py
    "$python" -m pytest -m '' -k 'real_stages and their_plans' "$@" $alone tests/e2e/test_gpus.py
done
