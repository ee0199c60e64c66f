#!/bin/sh
# Provides the SiLA 2 interoperability server, for tests/bridges. It brings pytest plugins of its own, so it
# gets .venv-sila2/, which git ignores. Without this, those tests are skipped.
set -eu
own="$(dirname "$0")/.venv-sila2"
wanted="sila2-interop-communication-tester==0.10.3"

if command -v uv >/dev/null; then
    [ -d "$own" ] || uv venv --quiet --python "${PYTHON:-python3}" "$own"
    uv pip install --quiet --compile-bytecode --python "$own/bin/python" "$wanted"
else
    [ -d "$own" ] || "${PYTHON:-python3}" -m venv "$own"
    "$own/bin/python" -m pip install --quiet "$wanted"
fi
