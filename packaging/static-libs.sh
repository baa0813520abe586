#!/bin/sh
# Builds the two libraries whose Debian archives cannot be linked statically, since they pull in
# Kerberos and p11-kit: libcurl with HTTP and HTTPS alone, and libmicrohttpd without TLS.
#
#   packaging/static-libs.sh PREFIX
#
# The sources are those of the installed -dev packages, with the distribution's fixes, and apt
# checks their signatures. It needs no root, and changes nothing outside PREFIX.
set -eu
mkdir -p "$1"
prefix=$(cd "$1" && pwd)
work=$prefix/work
versions=$(dpkg-query -W -f '${source:Package}=${source:Version} ' \
    libcurl4-openssl-dev libmicrohttpd-dev)
[ "$(cat "$prefix/versions" 2>/dev/null)" != "$versions" ] || exit 0

# With lists of its own, so that the system needs no deb-src lines.
get_sources() {
    # shellcheck source=/dev/null
    codename=$(. /etc/os-release && echo "$VERSION_CODENAME")
    keys=$(find /usr/share/keyrings -name debian-archive-keyring.gpg \
        -o -name ubuntu-archive-keyring.gpg | head -n 1)
    # shellcheck disable=SC2016 # apt fills in the fields
    apt-get indextargets --format '$(ORIGIN) $(REPO_URI) $(RELEASE) $(COMPONENT)' |
        sed -En "s#^(Debian|Ubuntu) ([^ ]* $codename.*)#deb-src [signed-by=$keys] \2#p" |
        sort -u >sources.list
    mkdir -p lists/partial
    set -- -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User="$(id -un)"
    apt-get "$@" update
    # shellcheck disable=SC2086 # one word a package
    apt-get "$@" source --download-only $versions
    dpkg-source --skip-patches -x curl_*.dsc curl
    dpkg-source -x libmicrohttpd_*.dsc libmicrohttpd
    # The last patches are for the flavours with other TLS libraries.
    grep -E '^[^#]' curl/debian/patches/series | grep -Eiv '^(9[0-9]_|ZZZ).*(gnutls|nss)' |
        while read -r name _; do
            patch -s -d curl -p1 -i "debian/patches/$name"
        done
}

build_curl() {
    cmake -S curl -B curl/build -DCMAKE_BUILD_TYPE=MinSizeRel -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
        -DBUILD_SHARED_LIBS=OFF -DBUILD_CURL_EXE=OFF -DBUILD_TESTING=OFF -DENABLE_MANUAL=OFF \
        -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON -DCURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG=ON \
        -DCURL_USE_LIBSSH2=OFF -DCURL_USE_LIBPSL=OFF -DUSE_LIBIDN2=OFF -DUSE_NGHTTP2=OFF \
        -DCURL_BROTLI=OFF -DCURL_ZSTD=OFF
    cmake --build curl/build --target libcurl --parallel "${JOBS:-$(nproc)}"
    cp curl/build/lib/libcurl.a "$prefix"
}

build_microhttpd() (
    cd libmicrohttpd
    ./configure --disable-maintainer-mode --disable-shared --with-pic --disable-https \
        --disable-doc --disable-examples --disable-curl CFLAGS=-O2
    make -C src/microhttpd -j "${JOBS:-$(nproc)}" libmicrohttpd.la
    cp src/microhttpd/.libs/libmicrohttpd.a "$prefix"
)

rm -rf "$work"
mkdir "$work"
cd "$work"
get_sources
build_curl
build_microhttpd
cd ..
rm -rf "$work"
echo "$versions" >versions
