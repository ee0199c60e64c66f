#!/bin/sh
# Provides the OpenSSH server and client, and fastboot, for tests/boards. Tests that need a missing one are skipped.
# The tests start their own sshd on loopback, so the package's service is not started.
set -eu

if [ -x /usr/sbin/sshd ] && command -v ssh >/dev/null && command -v fastboot >/dev/null; then
    exit 0
fi
as_root=""
[ "$(id -u)" = 0 ] || as_root="sudo"
$as_root apt-get update -qq
$as_root env RUNLEVEL=1 DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends openssh-server openssh-client fastboot
