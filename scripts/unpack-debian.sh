#!/bin/sh
# Unpacks packages of another Debian suite into a folder, and leaves the system's apt as it is.
#
#   scripts/unpack-debian.sh SUITE FOLDER PACKAGE...
set -eu
suite=$1 folder=$2
shift 2

# shellcheck disable=SC2016 # apt fills in the field
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
[ -n "$mirror" ]
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial"
keys=/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb [signed-by=$keys] $mirror $suite main" >"$work/sources.list"

own_apt() {
    apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

own_apt update
(cd "$work" && own_apt download -t "$suite" "$@")
for package in "$work"/*.deb; do
    dpkg -x "$package" "$folder"
done
