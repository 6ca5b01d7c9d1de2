#!/bin/sh
# Puts six real videos, which had no part in tuning the robust preset, into a folder. They come from two packages
# of Debian 12, which are unpacked and not installed.
#
# sh experiments/fetch_videos.sh runs/videos
set -eu
folder=${1:?Name a folder for the videos, such as runs/videos.}
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT

(cd "$unpacked" && apt-get download opencv-doc python3-imageio)
for package in "$unpacked"/*.deb; do dpkg-deb --extract "$package" "$unpacked"; done

opencv=$unpacked/usr/share/doc/opencv-doc
imageio=$unpacked/usr/lib/python3/dist-packages/imageio/resources/images
mkdir -p "$folder"
cp "$opencv/examples/data/tree.avi" "$opencv/examples/data/vtest.avi" "$folder"
cp "$imageio/cockatoo.mp4" "$imageio/realshort.mp4" "$folder"
for name in box cup; do gunzip --stdout "$opencv/opencv4/html/$name.mp4.gz" > "$folder/$name.mp4"; done
