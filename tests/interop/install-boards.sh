#!/bin/sh
# Provides the OpenSSH server and client for tests/boards. Without them, the tests that need them are skipped.
# The tests start their own sshd on loopback, so the package's service is not started.
set -eu

if [ -x /usr/sbin/sshd ] && command -v ssh >/dev/null; then
    exit 0
fi
as_root=""
[ "$(id -u)" = 0 ] || as_root="sudo"
$as_root apt-get update -qq
$as_root env RUNLEVEL=1 DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends openssh-server openssh-client
