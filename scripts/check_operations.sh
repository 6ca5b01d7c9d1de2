#!/usr/bin/env bash
# Runs the operations' tests on other builds than this machine's own. It is for Debian or Ubuntu on x86-64.
#   scripts/check_operations.sh [clang] [sanitisers] [arm64] [avx512]
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- clang sanitisers arm64 avx512
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
flags=$(.venv/bin/python -c 'from pixelrl.backend.compiler import FLAGS; print(*(f for f in FLAGS if f != "-shared"))')
sanitise="-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"

for build in "$@"; do
    start=""
    case $build in
        clang) packages="clang" compiler="clang++" more="-march=native" ;;
        sanitisers) packages="g++" compiler="g++" more="-march=native $sanitise" ;;
        arm64) packages="g++-aarch64-linux-gnu qemu-user" compiler="aarch64-linux-gnu-g++" more=""
            start="qemu-aarch64 -L /usr/aarch64-linux-gnu" ;;
        avx512) packages="g++" compiler="g++"
            more="-D__AVX512F__ -D__AVX512BF16__ -Itests/backend/cpp/emulated -Wno-psabi $sanitise" ;;
        *) echo "Unknown build $build. Choose from: clang, sanitisers, arm64, avx512." >&2; exit 2 ;;
    esac
    echo "== $build"
    sh scripts/system_packages.sh $packages
    for reduced in 0 1; do
        $compiler $flags $more -DREDUCED=$reduced -rdynamic -Ipixelrl/backend/cpp tests/backend/cpp/runner.cpp \
            -o "$folder/runner$reduced"
    done
    PIXELRL_TEST_RUNNER="$start $folder/runner" .venv/bin/pytest -q tests/backend/test_operations.py -k "not narrowest"
done
