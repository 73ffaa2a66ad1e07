# shellcheck shell=bash
# The first thing that every script sources.

set -euo pipefail
shopt -s nullglob inherit_errexit

ROOT=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "${0##*/}: $*"
	exit 1
}

# Prints the comment at the top of the running script.
usage() {
	sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

have() {
	command -v "$1" >/dev/null
}

source "$ROOT/scripts/lib/packages.sh"
source "$ROOT/scripts/lib/dependencies.sh"
source "$ROOT/scripts/lib/installation.sh"
source "$ROOT/scripts/lib/cluster.sh"
