#!/bin/sh
# Packs a configured build as a tree that runs from anywhere and needs only libc.
#
#   packaging/tarball.sh BUILD OUT
set -eu
here=$(dirname "$0")
build=$1
out=$2

"$here/static-libs.sh" "$build/static-libs"
cmake --build "$build" --parallel "${JOBS:-$(nproc)}" --target installable keel-static

version=$("$build/keel-static" --version | tr '\n' ' ' | awk '{print $5 "+" $2}')
name=keel-$version-linux-$(uname -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/$name
DESTDIR='' cmake --install "$build" --prefix "$tree" >/dev/null
strip -o "$tree/bin/keel" "$build/keel-static"

if readelf -d "$tree/bin/keel" | grep NEEDED | grep -Ev '\[(lib[cm]\.so|ld-linux)'; then
    echo "tarball: keel needs those libraries; link them in cmake/install.cmake" >&2
    exit 1
fi

# The licence and version of each library, found from the archives that the linker took code from.
licences=$tree/share/doc/keel/third-party
mkdir "$licences"
cp "$here/third-party.md" "$licences/README.md"
grep -Eo '^[^ ]*/lib[^/ ]*\.a\(' "$build/keel-static.map" | sed 's|.*/||; s|($||' | sort -u |
    grep -Ev '^lib(keel_core|gcc|c_nonshared)\.a$' >"$work/archives"
while read -r archive; do
    package=$(dpkg -S "$(realpath "$("${CC:-cc}" -print-file-name="$archive")")" | cut -d: -f1)
    source=$(dpkg-query -W -f '${source:Package} ${source:Version}' "$package")
    cp "/usr/share/doc/$package/copyright" "$licences/${source% *}.txt"
    echo "| $archive | $source |" >>"$licences/README.md"
done <"$work/archives"
cat "$licences"/*.txt | grep -Eo '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' | sort -u |
    while read -r text; do
        [ ! -e "$text" ] || cp "$text" "$licences"
    done

mkdir -p "$out"
tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mode=go-w,a+rX \
    -czf "$out/$name.tar.gz" "$name"
echo "$out/$name.tar.gz"
