#!/bin/sh
# Fills the root of a container image: the programs, the libraries that they load, and BusyBox.
#
#   conf/container/collect.sh ROOT PROGRAM...
set -eu

root=$1
shift
mkdir -p "$root/usr/local/bin" "$root/bin" "$root/etc/ssl/certs" "$root/usr/lib/ssl" \
    "$root/usr/share/doc" "$root/var/lib"
install -d -m 700 -o 10001 -g 10001 "$root/var/lib/meshfit" "$root/var/lib/meshfit-secrets"
mkdir -m 1777 "$root/tmp"
cp "$@" "$root/usr/local/bin"

cp /bin/busybox "$root/bin"
for applet in $(busybox --list); do
    [ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"
done

libraries=$(ldd "$@" /bin/busybox | grep -o '/[^ ]* (0x' | cut -d' ' -f1 | sort -u)
for library in $libraries; do
    cp --dereference --parents "$library" "$root"
done

# The modules that iconv loads for --encoding, which lie beside the C library.
libc=$(echo "$libraries" | grep '/libc\.so')
modules=/usr/lib/$(basename "$(dirname "$libc")")/gconv
cp --recursive --parents "$modules" "$root"

# For model.time.zone.
cp --recursive --no-dereference --parents /usr/share/zoneinfo "$root"
rm -rf "$root/usr/share/zoneinfo/right"

# The licence and version of each package that a file came from.
for file in $libraries /bin/busybox /usr/share/zoneinfo/tzdata.zi; do
    dpkg-query --search "*/$(basename "$(realpath "$file")")" | cut -d: -f1
done | sort -u | while read -r package; do
    cp --dereference "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package.copyright"
    dpkg-query --show "$package" >>"$root/usr/share/doc/packages"
done

# For MQTT brokers with a public certificate.
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs"
ln -s /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"

echo 'meshfit:x:10001:10001::/var/lib/meshfit:/bin/sh' >"$root/etc/passwd"
echo 'meshfit:x:10001:' >"$root/etc/group"
