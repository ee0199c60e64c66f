#!/bin/sh
# Gives a new lab folder to the daemon's own user, shuts everyone else out, and prints the operator's token.
# Run it as root: sh hand-over.sh USER LAB
set -eu
user=$1
lab=$2

chown -R "$user:" "$lab"
chmod 700 "$lab"
runuser -u "$user" -- hwmcp init --lab "$lab" --json
