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

for device in $devices; do
    case $device in
    Vulkan*) # In shares, side by side, since most of the time goes to compiling pipelines.
        seq 0 7 | xargs -P 8 -I N env KEEL_TEST_SHARE=N/8 "$KEEL_BUILD/tests/test_vulkan_ops" --real
        ;;
    *) "$KEEL_BUILD/tests/test_gpu" --real ;;
    esac
    KEEL_TEST_DEVICE=$device "$python" -m pytest -m '' \
        -k "$device or gpu_memory or answers_as_on_the_cpu" "$@" \
        tests/e2e/test_gpu.py tests/e2e/test_architectures.py tests/e2e/test_famil*.py \
        tests/e2e/test_real_model.py tests/e2e/test_slots.py
done

# Two stages, for which one card is enough: through its first driver twice, and through two drivers.
first=$(echo "$devices" | xargs | cut -d ' ' -f 1)
for split in ${SPLITS-$(for device in $devices; do echo "$first,$device"; done)}; do
    KEEL_TEST_DEVICE=${split%%,*} KEEL_TEST_SPLIT=$split "$python" -m pytest -m '' \
        -k real_stages "$@" tests/e2e/test_gpus.py
done
