#!/bin/sh
# Installs the Debian packages that are missing for each named group, and says so first.
#
#   conf/setup.sh [GROUP...]    build (the default), test, interop, containers, lint, bench, python,
#                               library, deb, image, cross
#   conf/setup.sh --list GROUP  only names them
set -eu

packages_of() {
    case $1 in
    build) echo make gcc g++ "$(packages_of libraries)" ;;
    libraries)
        echo libc6-dev libuv1-dev libnng-dev libmbedtls-dev libcjson-dev \
            libcurl4-openssl-dev libmicrohttpd-dev libgnutls28-dev libmosquitto-dev \
            libopenblas-pthread-dev liblapacke-dev libsleef-dev libfast-float-dev libxxhash-dev \
            libunistring-dev libyaml-dev tzdata uthash-dev zlib1g-dev
        ;;
    test)
        echo libcriterion-dev curl ca-certificates netcat-openbsd mosquitto mosquitto-clients jq procps \
            iproute2
        ;;
    interop) echo libfaketime chromium chromium-driver influxdb prometheus man-db systemd ;;
    library) echo git locales pkgconf ;;
    containers) echo busybox ca-certificates debootstrap docker-compose dpkg-dev lintian nftables ;;
    lint) echo clang clang-format clang-tidy libclang-rt-dev shellcheck node-typescript eslint ;;
    bench) echo time wrk ;;
    python) echo python3-venv ;;
    image) echo busybox ca-certificates ;;
    deb) echo dpkg-dev ;;
    cross) echo g++-aarch64-linux-gnu g++-arm-linux-gnueabihf qemu-user ;;
    *)
        echo "$0: unknown group $1" >&2
        exit 2
        ;;
    esac
}

if [ "${1:-}" = --list ]; then
    packages_of "$2"
    exit
fi

[ $# -gt 0 ] || set -- build
wanted=$(for group; do packages_of "$group"; done)

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian. Make sure that you have its equivalents of: $wanted" >&2
    exit 0
fi

missing=
for package in $wanted; do
    # shellcheck disable=SC2016 # the field is for dpkg-query to expand
    state=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) || state=
    [ "$state" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing with apt-get:$missing" >&2
as_root=
[ "$(id -u)" -eq 0 ] || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
