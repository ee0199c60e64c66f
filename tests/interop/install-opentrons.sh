#!/bin/sh
# Provides Opentrons' own module emulator and protocol analyser, for tests/types. They cannot share an
# environment with mcp, so they get .venv-opentrons/, which git ignores. Without this, those tests are skipped.
set -eu
own="$(dirname "$0")/.venv-opentrons"
wanted="opentrons==8.8.*"

if command -v uv >/dev/null; then
    [ -d "$own" ] || uv venv --quiet --python "${PYTHON:-python3}" "$own"
    uv pip install --quiet --compile-bytecode --python "$own/bin/python" "$wanted"
else
    [ -d "$own" ] || "${PYTHON:-python3}" -m venv "$own"
    "$own/bin/python" -m pip install --quiet "$wanted"
fi
