#!/bin/sh
# Provides what the Node tests in this folder need: Node 22 or newer, and the packages of package.json.
# Everything lands in node_modules/, which git ignores. Without this, those tests are skipped.
set -eu
cd "$(dirname "$0")"

# npm leaves folders that start with a dot alone.
own="$PWD/node_modules/.node"
PATH="$own/bin:$PATH"

if ! node -e 'process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null; then
    if ! command -v micromamba >/dev/null; then
        echo "Install Node 22 or newer, or micromamba so that this script can fetch it." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$own" --override-channels --channel conda-forge nodejs=22
fi

npm install --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error
