# shellcheck shell=bash
# The scratch directory, and a throw-away cluster in it.

# PostgreSQL refuses to run as root.
if ((EUID == 0)); then
	export PG_TOPICS_SERVER_USER=nobody
	AS_SERVER=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
else
	unset PG_TOPICS_SERVER_USER
	AS_SERVER=()
fi

# That user may be unable to enter the current directory.
as_server() {
	"${AS_SERVER[@]}" env -C / "$@"
}

make_server_directory() {
	install -d -m 700 ${PG_TOPICS_SERVER_USER:+-o "$PG_TOPICS_SERVER_USER"} "$1"
}

# Sets SCRATCH.  On exit it is removed, and every server in it is stopped.
make_scratch() {
	local parent=${TMPDIR:-/tmp}
	# The path must fit in a socket's address, and pass through make and pg_ctl.
	if [[ ! $parent =~ ^/[[:alnum:]/._-]{1,40}$ ]] || ! as_server test -x "$parent"; then
		say "Using /tmp, as TMPDIR is too long, has unusual characters or is closed to the server."
		parent=/tmp
	fi
	SCRATCH=$(mktemp -d "$parent/pg_topics.XXXXXX")
	trap remove_scratch EXIT
	trap 'exit 130' INT
	chmod 755 "$SCRATCH"
	export PG_TOPICS_SCRATCH=$SCRATCH
}

# stop_servers DIRECTORY
stop_servers() {
	local pid_file data
	while IFS= read -r pid_file; do
		data=${pid_file%/*}
		# After a crash, the number in the file may have gone to another process.
		if as_server test "/proc/$(head -n 1 "$pid_file")/cwd" -ef "$data"; then
			as_server pg_ctl stop -s -m immediate -D "$data" || true
		fi
	done < <(find "$1" -name postmaster.pid 2>/dev/null)
}

remove_scratch() {
	trap '' HUP INT PIPE TERM
	stop_servers "$SCRATCH"
	report_crash
	rm -rf "$SCRATCH"
}

report_crash() {
	local pattern='terminated by signal|PANIC:|TRAP:|^==[0-9]+==|runtime error:'
	if [[ -v SERVER_LOG ]] && grep -qsE "$pattern" "$SERVER_LOG"; then
		cp "$SERVER_LOG" "$BUILD/server.log"
		say "The server crashed. Its log is in $BUILD/server.log:"
		grep -E -m 1 -B 10 -A 3 "$pattern" "$SERVER_LOG" >&2
	fi
}

free_port() {
	perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1)->sockport'
}

# start_cluster [NAME=VALUE...]: points PGHOST and its kin at a new cluster, whose
# default database has the extension.  It listens on a private socket only.
start_cluster() {
	local home=$SCRATCH/cluster setting value program=()
	make_server_directory "$home"
	export PGHOST=$home PGDATA=$home/data PGUSER=postgres PGDATABASE=postgres PGPORT SERVER_LOG=$home/server.log
	PGPORT=$(free_port)
	as_server LC_ALL=C initdb --no-sync --auth=trust --username=postgres --encoding=UTF8 --no-locale >/dev/null
	for setting in listen_addresses= unix_socket_directories="$home" port="$PGPORT" "$@"; do
		[[ $setting == *=* ]] || die "the setting \"$setting\" is not of the form name=value"
		value=${setting#*=}
		value=${value//\\/\\\\}
		echo "${setting%%=*} = '${value//\'/\'\'}'"
	done >>"$PGDATA/postgresql.conf"
	if [[ -n ${SERVER_WRAPPER:-} ]]; then
		install -m 755 /dev/stdin "$home/postgres" <<<"#!/bin/sh
exec $SERVER_WRAPPER '$PG_TOPICS_BINDIR/postgres' \"\$@\""
		program=(-p "$home/postgres")
	fi
	if ! as_server pg_ctl start -s "${program[@]}" -l "$SERVER_LOG" >&2; then
		tail -n 20 "$SERVER_LOG" >&2
		die "the server did not start"
	fi
	PGPORT=$(sed -n 4p "$PGDATA/postmaster.pid")
	psql -X -q -c 'CREATE EXTENSION pg_topics'
}
