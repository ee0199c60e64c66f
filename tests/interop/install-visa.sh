#!/bin/sh
# Provides QCoDeS's instrument files for PyVISA-sim, for tests/bridges/test_visa.py. Only that one wheel is
# unpacked, into .venv-qcodes/, which git ignores, and none of its code is run. Without this, those tests are skipped.
set -eu
own="$(dirname "$0")/.venv-qcodes"
wanted="qcodes==0.58.*"

[ ! -d "$own/qcodes" ] || exit 0
if command -v uv >/dev/null; then
    uv pip install --quiet --python "${PYTHON:-python3}" --no-deps --target "$own" "$wanted"
else
    "${PYTHON:-python3}" -m pip install --quiet --no-deps --target "$own" "$wanted"
fi
