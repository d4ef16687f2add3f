#!/bin/sh
# Runs the Redis of the reference index: start-redis DATA-FOLDER ADDRESS [REDIS-OPTION...]
# The password comes from SPEADO_REDIS_PASSWORD, and reaches Redis on standard input, where `ps` does not show it.
set -eu
case "${SPEADO_REDIS_PASSWORD:-}" in
"" | *[!A-Za-z0-9_-]*)
    echo "Set SPEADO_REDIS_PASSWORD to letters and digits, such as those of: openssl rand -hex 32" >&2
    exit 2
    ;;
esac
folder=$1 address=$2
shift 2
mkdir -p "$folder"
exec redis-server - --dir "$folder" --bind "$address" "$@" <<END
requirepass $SPEADO_REDIS_PASSWORD
appendonly yes
save ""
maxmemory-policy noeviction
END
