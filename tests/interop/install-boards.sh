#!/bin/sh
# Provides the OpenSSH server and client, fastboot and ser2net for tests/boards. Tests that need a missing one are skipped.
# The tests start their own servers on loopback, so the packages' services are not started.
set -eu

if [ -x /usr/sbin/sshd ] && command -v ssh >/dev/null && command -v fastboot >/dev/null &&
    [ -x /usr/sbin/ser2net ]; then
    exit 0
fi
as_root=""
[ "$(id -u)" = 0 ] || as_root="sudo"
$as_root apt-get update -qq
$as_root env RUNLEVEL=1 DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends openssh-server openssh-client fastboot ser2net
