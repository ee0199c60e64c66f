#!/bin/sh
# Provides node-opcua and the published LADS nodeset, for tests/bridges. They land in .venv-opcua/, which
# git ignores. Without this, those tests are skipped.
set -eu
cd "$(dirname "$0")"
PATH="$PWD/node_modules/.node/bin:$PATH"
# install.sh fetches Node where there is none.
command -v npm >/dev/null || sh install.sh

# LADS came to the nodesets' package after this release of the server.
mkdir -p .venv-opcua
npm install --prefix .venv-opcua --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error \
    --save-exact node-opcua@2.157.0 published-nodesets@npm:node-opcua-nodesets@2.182.0
