#!/usr/bin/env bash
# Installs the last commit as a stranger would, and trains outside the checkout, beside an encoders.py of their own.
#   scripts/check_install.sh [wheel] [git] [conda] [lowest] [newest]
# `lowest` installs every dependency, torch included, at its lower bound. `newest` installs the newest torch, of which
# pixelrl uses private parts, beside the locked versions of the rest. Both then run the tests, or the files that TESTS
# names, and both take PyPI's torch, which on Linux brings gigabytes of CUDA and Triton.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$repository" "$work/clone"
torch=$(grep '^torch==' "$repository/requirements.lock")

install() {
    "${PYTHON:-python3}" -m venv "$work/$way"
    "$work/$way/bin/pip" install --quiet --no-compile "$@"
}

install_and_test() {
    install --constraint "$work/$way.txt" "$work/clone[dev]"
    "$work/$way/bin/pip" list --format freeze | grep -E '^(torch|triton)=='
    (cd "$work/clone" && "$work/$way/bin/pytest" -q ${TESTS:-})
}

train_as_a_user() {
    mkdir "$work/$way-user" && cd "$work/$way-user"
    echo 'raise SystemExit("pixelrl imported the encoders.py of its user")' > encoders.py
    "$work/$way/bin/pixelrl" train --frames 5000 --eval-episodes 1 --out runs/command
    "$work/$way/bin/python" -c '
import importlib.resources, pixelrl
print(pixelrl.train("cartpole-swingup", frames=5000, eval_episodes=1, seed=2, out="runs/python"))
assert importlib.resources.files("pixelrl").joinpath("py.typed").is_file()'
    "$work/$way/bin/pixelrl" report runs
    test -z "$(find "$work/$way" -path "*/site-packages/encoders")"
}

[ $# -gt 0 ] || set -- wheel git conda
for way in "$@"; do
    case $way in
        wheel)
            "${PYTHON:-python3}" -m pip wheel --quiet --no-deps --wheel-dir "$work/dist" "$work/clone"
            install "$torch" "$work"/dist/*.whl ;;
        git) install "$torch" "git+file://$work/clone" ;;
        conda) (cd "$work/clone" && micromamba create --quiet --yes --prefix "$work/$way" --file environment.yml) ;;
        lowest)
            sed -nE 's/^    "([A-Za-z0-9_-]+)>=([0-9.]+).*/\1==\2/p' "$work/clone/pyproject.toml" > "$work/lowest.txt"
            install_and_test ;;
        newest)
            grep -vE '^(torch|triton|nvidia-|cuda-)' "$work/clone/requirements.lock" > "$work/newest.txt"
            install_and_test ;;
        *) echo "Choose from: wheel, git, conda, lowest, newest." >&2; exit 2 ;;
    esac
    (train_as_a_user)
    echo "$way: works"
done
