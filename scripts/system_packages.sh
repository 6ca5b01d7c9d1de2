#!/bin/sh
# Installs those of the given Debian packages that are missing, or prints the line that does.
command -v dpkg-query >/dev/null || exit 0

missing=""
for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" = 0 ]; then
    as_root=""
elif sudo -n true 2>/dev/null; then
    as_root="sudo"
else
    # Not a failure: a cluster may have its own drivers.
    echo "Some system packages are missing. If what follows fails, run: sudo apt-get install -y$missing" >&2
    exit 0
fi
echo "Installing$missing" >&2
$as_root apt-get update -qq && $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $missing >/dev/null
