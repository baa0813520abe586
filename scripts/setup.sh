#!/bin/sh
# Installs what is missing for a job, and does nothing if nothing is.
#
#   scripts/setup.sh         to build
#   scripts/setup.sh package to build packages, with every GPU back end
#   scripts/setup.sh test    to build and test: adds .venv
#   scripts/setup.sh lint    as test, with the linters
#   scripts/setup.sh fuzz    as test, with libFuzzer
#   scripts/setup.sh full    as test, with torch, transformers, Chromium, HIP and tools for Arm
#
# It looks for the tools and libraries themselves, so it does not matter where they came from.
# Optional packages add GPU back ends or their tests; going without them is never an error.
set -eu
cd "$(dirname "$0")/.."
job=${1:-build}

say() {
    echo "setup: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# need PACKAGE COMMAND... and want PACKAGE COMMAND... note the package if the command fails.
need() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || required="$required $package"
}

want() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || optional="$optional $package"
}

has_header() {
    echo "#include <$1>" | "${CC:-cc}" -E -
}

has_vulkan_file() {
    ls /usr/share/vulkan/"$1"/*"$2"*.json
}

has_chromium() {
    command -v chromium || command -v chromium-browser
}

has_libfuzzer() {
    echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' |
        clang-22 -fsanitize=fuzzer,address,undefined -x c - -o /dev/null
}

apt_offers() {
    LC_ALL=C apt-cache policy "$1" 2>/dev/null | grep -q 'Candidate: [0-9]'
}

# The GPU kernels are checked with clang 22; from 18 on, clang serves for NVIDIA cards.
want_clang() {
    for version in 22 21 20 19 18; do
        if command -v "clang-$version" >/dev/null || apt_offers "clang-$version"; then
            want "clang-$version" command -v "clang-$version"
            want "lld-$version" command -v "ld.lld-$version"
            return
        fi
    done
    want clang-22 false
}

find_missing_for_packages() {
    need clang-22 command -v clang-22
    need lld-22 command -v ld.lld-22
    need glslc command -v glslc
    need libvulkan-dev has_header vulkan/vulkan.h
    need libssl-dev pkg-config --exists libcrypto
    need dpkg-dev command -v dpkg-shlibdeps
    need file command -v file
}

want_arm_tools() {
    [ "$(uname -m)" = x86_64 ] || return 0
    want gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
    want qemu-user command -v qemu-aarch64
}

find_missing() {
    required=
    optional=
    need make command -v make
    need gcc command -v "${CC:-cc}"
    need libc6-dev has_header stdio.h
    need cmake command -v cmake
    need pkgconf command -v pkg-config
    need libjansson-dev pkg-config --exists jansson
    need libpcre2-dev pkg-config --exists libpcre2-8
    need libutf8proc-dev pkg-config --exists libutf8proc
    need libmicrohttpd-dev pkg-config --exists libmicrohttpd
    need libcurl4-openssl-dev pkg-config --exists libcurl
    need libedit-dev pkg-config --exists libedit
    need zlib1g-dev pkg-config --exists zlib
    need nettle-dev pkg-config --exists nettle
    want ca-certificates test -e /etc/ssl/certs/ca-certificates.crt
    want glslc command -v glslc
    want libvulkan-dev has_header vulkan/vulkan.h
    want libopenmpi-dev pkg-config --exists ompi-c
    want_clang
    [ "$job" = build ] && return
    if [ "$job" = package ]; then
        find_missing_for_packages
        return
    fi

    need libcmocka-dev pkg-config --exists cmocka
    need python3-venv python3 -c 'import ensurepip'
    want mesa-vulkan-drivers has_vulkan_file icd.d lvp
    want vulkan-validationlayers has_vulkan_file explicit_layer.d khronos_validation
    [ "$job" != full ] || want chromium has_chromium
    [ "$job" != full ] || want g++ command -v c++
    [ "$job" != full ] || want_arm_tools
    if [ "$job" = fuzz ]; then
        need clang-22 command -v clang-22
        need libclang-rt-22-dev has_libfuzzer
    fi
    [ "$job" = lint ] || return 0

    need clang-format-22 command -v clang-format-22
    need clang-tidy-22 command -v clang-tidy-22
    need shellcheck command -v shellcheck
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        sudo "$@"
    fi
}

apt_install() {
    say "installing $*"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        --no-remove -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

offered() {
    for package in "$@"; do
        if apt_offers "$package"; then
            printf ' %s' "$package"
        fi
    done
}

# An optional package that apt is known not to have must not cost a password at every run.
# shellcheck disable=SC2086 # the lists are meant to split into words
apt_can_help() {
    command -v apt-get >/dev/null || return 1
    [ "$(id -u)" = 0 ] || command -v sudo >/dev/null || return 1
    [ -n "$required$(offered $optional)" ] && return
    [ -n "$optional" ] && [ -z "$(apt-get indextargets)" ] # apt has no lists yet
}

# shellcheck disable=SC2086
install_packages() {
    find_missing
    if apt_can_help; then
        say "asking apt for what is missing"
        as_root apt-get update -qq || say "apt-get update failed; trying with the old lists"
        [ -z "$required" ] || apt_install $required || true
        find_missing
        available=$(offered $optional)
        [ -n "$required" ] || [ -z "$available" ] || apt_install $available || true
        find_missing
    fi
    [ -z "$required" ] ||
        die "still missing:$required. Install these Debian packages as root, or your system's" \
            "equivalents, and run this again."
    [ -z "$optional" ] || say "going on without the optional$optional"
}

# .venv keeps a copy of each list that it has installed, so pip runs only after a change.
install_python_packages() {
    .venv/bin/python -c 'import pip' 2>/dev/null || python3 -m venv --clear .venv
    cmp -s "tests/$1" ".venv/$1" && return
    say "installing tests/$1 into .venv"
    .venv/bin/python -m pip install --quiet --disable-pip-version-check -r "tests/$1" ||
        die "pip failed. The tests need Python 3.11 or later, and access to PyPI."
    cp "tests/$1" ".venv/$1"
}

# Only unpacked, since installing the package would start a web server on port 80.
unpack_nginx() {
    PATH="$PATH:/usr/sbin:.venv/nginx/usr/sbin" command -v nginx >/dev/null && return
    mkdir -p .venv/nginx
    (cd .venv/nginx && apt-get download -qq nginx && dpkg -x nginx_*.deb .) 2>/dev/null ||
        say "going on without the optional nginx"
}

case $job in
build | package | test | lint | fuzz | full) install_packages ;;
*) die "unknown job '$job'; use package, test, lint, fuzz, full, or none to build" ;;
esac
[ "$job" = build ] || [ "$job" = package ] || install_python_packages requirements.txt
[ "$job" = build ] || [ "$job" = fuzz ] || scripts/setup-vulkan.sh
[ "$job" = build ] || unpack_nginx
[ "$job" != lint ] || install_python_packages requirements-lint.txt
[ "$job" != full ] || install_python_packages requirements-full.txt
[ "$job" != full ] || scripts/setup-rocm.sh
[ "$job" != full ] || scripts/setup-aarch64.sh
