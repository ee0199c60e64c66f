#!/bin/sh
# Provides what the console's tests need: Debian's Chromium, a Chinese font, and axe-core.
# axe-core lands in tests/console/node_modules/, which git ignores. Without this, the browser tests are skipped.
set -eu
cd "$(dirname "$0")"

if ! dpkg -s chromium fonts-noto-cjk >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-noto-cjk
fi

PATH="$PWD/node_modules/.node/bin:$PATH"
if ! command -v npm >/dev/null; then
    sh ./install.sh
fi
npm install --prefix ../console --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
    --loglevel=error axe-core@4
