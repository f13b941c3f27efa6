#!/usr/bin/env bash
# Makes a plain install of fedwear outside the checkout, and uses it there. Usage: wheel_check.sh PYTHON [SOURCE]
#
# SOURCE is anything that pip takes, such as a git URL, and by default the checkout. The new environment has only the
# plain dependencies, so this also shows that nothing but the networks needs torch or the development tools.
set -euo pipefail
python=$(command -v "$1" | xargs realpath --no-symlinks)
checkout=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH

fail() {
  echo "$1" >&2
  exit 1
}

"$python" -m pip wheel --quiet --no-deps --wheel-dir dist "${2:-$checkout}"
"$python" -m venv --without-pip venv
"$python" -m pip --python venv/bin/python install --quiet dist/fedwear-*.whl
size_mb=$(du --summarize --block-size=MB venv | grep --only-matching '^[0-9]*')
((size_mb < 1200)) || fail "The plain install takes $size_mb MB."
if venv/bin/python -c "import torch" 2>/dev/null; then fail "The plain install has torch."; fi

export FEDWEAR_CACHE=$scratch/cache PATH=$scratch/venv/bin:$PATH
shop=fedwear-demo/shop
{
  fedwear demo
  fedwear simulate $shop --out model
  fedwear task $shop --epsilon 8 --out noisy.toml
  fedwear simulate $shop --task noisy.toml --out noisy-model
  fedwear life train $shop/plant-1 --from model --budget 0 --out life
} >/dev/null

python - <<'PYTHON'
import subprocess, sys, httpx, fedwear_common

assert fedwear_common.__file__.startswith(sys.prefix), fedwear_common.__file__
command = ["fedwear", "serve", "fedwear-demo/shop/plant-1", "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
    try:
        url = service.stdout.readline().split()[-1]
        for page in ("", "static/live.js"):
            httpx.get(url + page, trust_env=False, timeout=60).raise_for_status()
    finally:
        service.terminate()

command = ["fedwear", "simulate", "fedwear-demo/shop", "--model", "sensor-cnn", "--out", "network"]
refused = subprocess.run(command, capture_output=True, text=True)
assert refused.returncode == 2 and refused.stderr.count("pip install '.[torch]'") == 1, refused
PYTHON
echo "The plain install takes $size_mb MB, and works."
