#!/bin/sh
# Provides a virtual X display, a window manager, xdotool and fonts, for tests/screen and benchmarks/readings.py.
# Without them, the tests that need a display are skipped.
set -eu
wanted="xvfb openbox xdotool libxcb1 libtk8.6 fonts-dejavu-core fonts-liberation fonts-dseg"
# shellcheck disable=SC2086
if ! dpkg -s $wanted >/dev/null 2>&1; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends $wanted
fi
