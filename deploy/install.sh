#!/bin/sh
# Installs those of the named programs that are missing, with the system's package manager.
set -eu
PATH=$PATH:/usr/sbin

has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

manager=none
for candidate in brew pacman dnf apt-get; do
    if has $candidate; then manager=$candidate; fi
done

programs="$*"
set --
for program in $programs; do
    if has "$program" || { [ "$program" = redis-server ] && has valkey-server; }; then
        continue
    fi
    echo "$program is missing. Installing it with the system's package manager."
    case $manager:$program in
        apt-get:sipp) set -- "$@" sip-tester ;;
        apt-get:kamailio) set -- "$@" kamailio kamailio-tls-modules ;;
        apt-get:nginx) set -- "$@" nginx-light ;;
        brew:redis-server | dnf:redis-server) set -- "$@" redis ;;
        pacman:redis-server) set -- "$@" valkey ;;
        *) set -- "$@" "$program" ;;
    esac
done
[ $# -gt 0 ] || exit 0

case $manager in
    apt-get)
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
        ;;
    dnf) as_root dnf install -y "$@" ;;
    pacman) as_root pacman -S --noconfirm "$@" ;;
    brew) brew install "$@" ;;
    none)
        echo "No known package manager was found. Install $*, and try again." >&2
        exit 1
        ;;
esac
