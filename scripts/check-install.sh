#!/bin/sh
# Installs keel as a newcomer would, each way in a fresh Debian 12 tree, and serves a model there.
#
#   sudo scripts/check-install.sh [deb] [tarball] [source]
#
#   deb, tarball   the newest in $DIST (dist), as `make deb tarball` leaves them
#   source         clones this repository's HEAD, runs the README's two commands and `make install`
#
# It needs root and debootstrap, whose mirror $MIRROR replaces. The model is downloaded in the tree,
# unless $MODEL_FILE names one; `./run serve` always downloads its own.
set -eu

MODEL=HuggingFaceTB/SmolLM2-135M-Instruct
PORT=${PORT:-18431}

say() {
    echo "check-install: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# The stages run in the tree, which has no curl. ask METHOD PATH [BODY] prints the reply.
ask() {
    # shellcheck disable=SC2016 # bash expands them
    bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$1" &&
        printf "%s %s HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: %s\r\n\r\n%s" \
            "$2" "$3" "${#4}" "$4" >&3 && cat <&3' ask "$PORT" "$1" "$2" "${3:-}" 2>/dev/null
}

# Starts a server in a process group of its own, has it answer, and stops it.
serves() {
    say "$*"
    ! ask GET /health >/dev/null || die "port $PORT is taken; set PORT"
    LLAMA_ARG_PORT=$PORT setsid "$@" &
    server=$!
    until ask GET /health | grep -q '"ok"'; do
        kill -0 "$server" 2>/dev/null || die "the server ended"
        sleep 1
    done
    answer=$(ask POST /v1/chat/completions '{"temperature": 0, "max_tokens": 12,
        "messages": [{"role": "user", "content": "What is the capital of France?"}]}')
    kill -TERM "-$server"
    wait "$server" || true
    while ask GET /health >/dev/null; do sleep 1; done
    case $answer in
    *Paris*) ;;
    *) die "a wrong answer: $answer" ;;
    esac
}

# check_prefix PREFIX: as a user with no rights, through the program and through its link.
check_prefix() {
    as_user="setpriv --reuid=1000 --regid=1000 --clear-groups env HOME=/home/user"
    model="-hf $MODEL"
    [ ! -e /given/model.gguf ] || model="-m /given/model.gguf"
    ! command -v llama-server || die "llama-server is on the PATH"
    ls "$1"/share/man/man1/keel.1* "$1/share/bash-completion/completions/keel" \
        "$1/lib/systemd/system/keel.service" >/dev/null
    # shellcheck disable=SC2086 # both are meant to split into words
    {
        $as_user "$1/bin/keel" doctor || say "the tree has no GPU driver, so doctor may find fault"
        serves $as_user "$1/bin/keel" serve $model -c 512
        serves $as_user "$1/lib/keel/llama/llama-server" $model -c 512
    }
}

stage_deb() {
    apt-get update -qq
    apt-get install -qq --no-install-recommends /given/keel.deb >/dev/null
    check_prefix /usr
    dpkg --purge keel
    if [ -e /usr/bin/keel ] || [ -e /usr/lib/keel ]; then
        die "removing the package left files"
    fi
}

stage_tarball() {
    mkdir "/opt/moved here"
    tar -xzf /given/keel.tar.gz -C "/opt/moved here" --strip-components=1
    check_prefix "/opt/moved here"
}

stage_source() {
    apt-get update -qq
    apt-get install -qq --no-install-recommends git >/dev/null
    git clone -q file:///given/keel.git /root/keel
    cd /root/keel
    serves ./run serve
    ./run test
    make install
    cd /
    rm -rf /root/keel
    check_prefix /usr/local
}

newest() {
    # shellcheck disable=SC2012 # the names are ours
    ls -t "$@" 2>/dev/null | head -n 1 | grep . || die "there is no $*; run make deb tarball"
}

# What a stage needs, and what this network needs: its names and any certificates of its own.
furnish() {
    mkdir "$tree/given"
    cp "$0" "$tree/given/check-install.sh"
    case $1 in
    deb) cp "$(newest "$dist"/keel_*.deb)" "$tree/given/keel.deb" ;;
    tarball) cp "$(newest "$dist"/keel-*.tar.gz)" "$tree/given/keel.tar.gz" ;;
    source) git clone -q --bare --no-local "$repository" "$tree/given/keel.git" ;;
    esac
    [ -z "${MODEL_FILE:-}" ] || cp "$MODEL_FILE" "$tree/given/model.gguf"
    cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$tree/given/certificates.crt"
    cp -L /etc/hosts /etc/resolv.conf "$tree/etc"
    chmod -R a+rX "$tree/given"
    install -d -o 1000 -g 1000 "$tree/home/user"
}

# In namespaces of its own, so that no mount and no process outlives it.
run_stage() {
    tree=$work/$1
    cp -a "$work/base" "$tree"
    furnish "$1"
    certificates=/given/certificates.crt
    # shellcheck disable=SC2016 # the inner shell expands them
    unshare --mount --pid --fork --kill-child sh -ec '
        mount --bind "$1" "$1"
        mount -t proc proc "$1/proc"
        mount -t sysfs -o ro sysfs "$1/sys"
        mount -t tmpfs tmpfs "$1/dev/shm"
        mount -t devpts -o newinstance,ptmxmode=666 devpts "$1/dev/pts"
        exec chroot "$@"' enter "$tree" \
        env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 PORT="$PORT" \
        DEBIAN_FRONTEND=noninteractive SSL_CERT_FILE=$certificates PIP_CERT=$certificates \
        sh /given/check-install.sh --inside "$1" || die "$1 failed"
    rm -rf "$tree"
    say "$1 passed"
}

if [ "${1:-}" = --inside ]; then
    "stage_$2"
    exit
fi

[ $# -gt 0 ] || set -- deb tarball source
for stage in "$@"; do
    case $stage in
    deb | tarball | source) ;;
    *) die "unknown stage '$stage'; use deb, tarball or source" ;;
    esac
done
[ "$(id -u)" = 0 ] || die "run this as root"
command -v debootstrap >/dev/null || die "install debootstrap"
repository=$(cd "$(dirname "$0")/.." && pwd)
dist=${DIST:-$repository/dist}
work=$(mktemp -d /var/tmp/keel-install.XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT
trap 'exit 1' INT TERM

say "making a Debian 12 tree"
unshare --mount debootstrap --variant=minbase bookworm "$work/base" ${MIRROR:+"$MIRROR"} \
    >"$work/log" 2>&1 || die "$(tail -n 5 "$work/log")"
mirror=$(awk '$1 == "deb" { print $2; exit }' "$work/base/etc/apt/sources.list")
echo "deb $mirror-security bookworm-security main" >>"$work/base/etc/apt/sources.list"
for stage in "$@"; do
    run_stage "$stage"
done
