"""The same as `pixelrl train`."""

import sys

from pixelrl.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))
