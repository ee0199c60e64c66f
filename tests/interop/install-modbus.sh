#!/bin/sh
# Provides libmodbus, a second Modbus stack, and mbpoll, a command-line program that is built on it.
# Without them, the tests that need them are skipped.
set -eu
if ! dpkg -s libmodbus5 mbpoll >/dev/null 2>&1; then
    apt-get update -qq
    apt-get install -y -qq libmodbus5 mbpoll
fi
