#!/bin/sh
# Unpacks Debian's arm64 libraries into .aarch64, for cmake/aarch64.cmake. It changes
# nothing else, and going without is never an error: the tests for 64-bit Arm are then skipped.
set -eu
cd "$(dirname "$0")/.."

get_libraries() (
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work/lists/partial" "$work/archives/partial"
    : >"$work/status"
    set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::Cache=$work" \
        -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" \
        -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)"
    apt-get "$@" update || return 1
    apt-get "$@" install --download-only --no-install-recommends libjansson-dev libpcre2-dev \
        libutf8proc-dev libmicrohttpd-dev libcurl4-openssl-dev libedit-dev zlib1g-dev \
        nettle-dev libcmocka-dev libvulkan-dev >/dev/null || return 1
    for package in "$work"/archives/*.deb; do
        dpkg -x "$package" "$work/root" || return 1
    done
    # Links by absolute path would lead to this machine's own libraries.
    find "$work/root" -type l -lname '/*' | while read -r link; do
        ln -sfr "$work/root$(readlink "$link")" "$link"
    done
    mv "$work/root" .aarch64
)

[ "$(uname -m)" = x86_64 ] && command -v aarch64-linux-gnu-gcc >/dev/null || exit 0
[ -d .aarch64 ] || get_libraries || echo "setup: going on without .aarch64" >&2
