#!/bin/sh
# Provides PostgreSQL, and what links network namespaces. The tests start servers of their own, on free ports
# and in temporary folders. Without these packages, tests/cluster skips those tests.
set -eu
missing=
ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || missing=postgresql
command -v ip >/dev/null || missing="$missing iproute2"
command -v openssl >/dev/null || missing="$missing openssl"
if [ -n "$missing" ]; then
    if [ ! -d /etc/postgresql-common ]; then
        # Or Debian would make a server for the whole machine, and start it.
        mkdir /etc/postgresql-common
        echo "create_main_cluster = false" >/etc/postgresql-common/createcluster.conf
    fi
    apt-get update -qq
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive UCF_FORCE_CONFFOLD=1 apt-get install -y -qq --no-install-recommends $missing
fi
ls /usr/lib/postgresql/*/bin/initdb >/dev/null
