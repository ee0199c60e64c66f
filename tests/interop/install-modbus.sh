#!/bin/sh
# Provides libmodbus, a second Modbus stack. Without it, the tests that need it are skipped.
set -eu
if ! dpkg -s libmodbus5 >/dev/null 2>&1; then
    apt-get update -qq
    apt-get install -y -qq libmodbus5
fi
