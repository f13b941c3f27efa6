#!/usr/bin/env bash
# Installs fedwear outside the checkout, and runs the demo and its page from there. Usage: wheel_check.sh PYTHON [SOURCE]
#
# SOURCE is anything that pip takes, such as a git URL, and by default a wheel built from the checkout. Dependencies
# come from PYTHON's environment, but not its .pth files, so an editable fedwear there stays out of sight.
set -euo pipefail
python=$(command -v "$1" | xargs realpath --no-symlinks)
checkout=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$python" -m pip wheel --quiet --no-deps --wheel-dir dist "${2:-$checkout}"
"$python" -m venv --without-pip venv
"$python" -m pip --python venv/bin/python install --quiet --no-deps dist/fedwear-*.whl
libraries='import sysconfig; print(sysconfig.get_path("purelib"))'
"$python" -c "$libraries" >"$(venv/bin/python -c "$libraries")/dependencies.pth"

export FEDWEAR_CACHE=$scratch/cache
venv/bin/fedwear demo >/dev/null
venv/bin/python - <<'PYTHON'
import subprocess, sys, httpx, fedwear_common

assert fedwear_common.__file__.startswith(sys.prefix), fedwear_common.__file__
command = ["venv/bin/fedwear", "serve", "fedwear-demo/shop/plant-1", "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
    try:
        url = service.stdout.readline().split()[-1]
        for page in ("", "static/live.js"):
            httpx.get(url + page, trust_env=False, timeout=60).raise_for_status()
    finally:
        service.terminate()
PYTHON
echo "The installed package works."
