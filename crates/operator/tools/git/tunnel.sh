#!/bin/bash
# Takes SSH through the sandbox's proxy. Git calls it as `tunnel ssh ARGUMENT...`, and ssh as `tunnel to HOST PORT`.
set -eu
if [ "$1" = ssh ]; then
    # ssh puts the host into a shell command, which would run beside the secrets.
    [[ ${*: -2:1} =~ ^[A-Za-z0-9._@:-]+$ ]] || { echo "the remote's user or host has an invalid character" >&2; exit 1; }
    # shellcheck disable=SC2016
    exec ssh -o 'ProxyCommand=bash "$SECRETS_DIR/tunnel" to %h %p' "${@:2}"
fi

host=$2 proxy=${ALL_PROXY#http://}
[[ $host != *:* ]] || host=[$host]
exec 3<>"/dev/tcp/${proxy%:*}/${proxy#*:}"
printf 'CONNECT %s:%s HTTP/1.1\r\n\r\n' "$host" "$3" >&3
read -r _ status reason <&3
[ "$status" = 200 ] || { echo "the sandbox's proxy answered $status $reason" >&2; exit 1; }
while read -r header <&3 && [ "$header" != $'\r' ]; do :; done
cat <&3 &
exec cat >&3
