#!/bin/sh
# Provides PostgreSQL, and what links network namespaces. The tests start servers of their own, on free ports
# and in temporary folders. Without these packages, tests/cluster skips those tests.
set -eu
export DEBIAN_FRONTEND=noninteractive
install() {
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends "$@"
}
if ! ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
    install postgresql-common
    # Or Debian would make a server for the whole machine, and start it.
    echo "create_main_cluster = false" >>/etc/postgresql-common/createcluster.conf
    install postgresql
fi
command -v ip >/dev/null && command -v openssl >/dev/null || install iproute2 openssl
ls /usr/lib/postgresql/*/bin/initdb >/dev/null
