# shellcheck shell=bash
# Builds the extension and installs it in a private copy of PostgreSQL.

is_complete_postgresql() {
	have "$1" && [[ -x $("$1" --bindir 2>/dev/null)/postgres && -f $("$1" --includedir-server)/postgres.h ]]
}

major_version() {
	"$1" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/'
}

# Sets PG_CONFIG, installing PostgreSQL if there is none, and BUILD, the build directory.
find_postgresql() {
	if [[ -z ${PG_CONFIG:-} ]]; then
		PG_CONFIG=pg_config
		if ! is_complete_postgresql pg_config && have apt-get; then
			install_postgresql
		fi
	fi
	is_complete_postgresql "$PG_CONFIG" ||
		die "\"$PG_CONFIG\" is not the pg_config of a PostgreSQL server with its headers; set PG_CONFIG"
	export PG_CONFIG
	PG_CONFIG=$(realpath -s "$(command -v "$PG_CONFIG")")

	# A binary distribution may name a compiler that only its builders have.
	local compiler major
	read -r compiler _ < <("$PG_CONFIG" --cc)
	have "$compiler" || CC=${CC:-gcc}

	major=$(major_version "$PG_CONFIG")
	BUILD=$ROOT/build/pg$major-$({ "$PG_CONFIG" && echo "${CC:-} ${COPT:-}"; } | sha256sum | cut -c 1-6)
	mkdir -p "$BUILD"
}

# The Makefile's path is relative because make cannot cope with spaces in it.
run_make() {
	timeout --foreground "${MAKE_TIMEOUT:-0}" make -s --no-print-directory -C "$BUILD" \
		-f ../../Makefile PG_CONFIG="$PG_CONFIG" ${CC:+"CC=$CC"} "$@"
}

# link_entries DIRECTORY: mirrors it under PREFIX, without any installed pg_topics.
link_entries() {
	mkdir -p "$PREFIX$1"
	find "$1/" -mindepth 1 -maxdepth 1 ! -name 'pg_topics*' ! -name extension \
		-exec ln -sfn -t "$PREFIX$1" {} +
}

# PostgreSQL finds its files relative to its executables, after resolving symbolic
# links.  So copies of those, in the same layout, make an installation of our own.
copy_postgresql() {
	local bindir
	bindir=$("$PG_CONFIG" --bindir)
	mkdir -p "$PREFIX$bindir"
	cp "$bindir"/{pg_*,pgbench,postgres,psql,{init,create,drop,vacuum,reindex}db} "$PREFIX$bindir"
	link_entries "$("$PG_CONFIG" --pkglibdir)"
	link_entries "$("$PG_CONFIG" --sharedir)"
	link_entries "$("$PG_CONFIG" --sharedir)/extension"
	[[ $("$PREFIX$bindir/pg_config" --sharedir) == "$PREFIX"/* ]] || rewrite_paths "$PREFIX$bindir"
}

# conda's executables do not look beside themselves.  They hold absolute paths, padded
# so that its installer can rewrite them, and we do the same to our copies.
rewrite_paths() {
	local option
	for option in --sharedir --pkglibdir; do
		OLD=$("$PG_CONFIG" $option) PREFIX=$PREFIX perl -0777 -pi -e '
			my $room = length $ENV{PREFIX};
			s/\Q$ENV{OLD}\E\0{$room}(?=\0)/$ENV{PREFIX}$ENV{OLD}/g' "$1"/{postgres,pg_config}
		[[ $("$1/pg_config" $option) == "$PREFIX"/* ]] ||
			die "could not make a private copy of the PostgreSQL that $PG_CONFIG describes"
	done
}

# install_under DIRECTORY: makes a copy of PostgreSQL there, with the extension.
install_under() {
	PREFIX=$1
	(
		umask 022
		copy_postgresql
		flock 9
		# make would not notice that a source file has gone.
		rm -f "$BUILD"/pg_topics.so "$BUILD"/pg_topics--*.sql
		run_make -j "$(nproc)" install DESTDIR="$PREFIX" >&2
	) 9>"$BUILD/lock"
}

# For pg_upgrade: prints the bin directory of a private copy of UPGRADE_PG_CONFIG's PostgreSQL.
# It changes PG_CONFIG and BUILD, so call it in a subshell.
install_upgrade_target() {
	PG_CONFIG=$UPGRADE_PG_CONFIG
	find_postgresql
	install_under "$SCRATCH/upgrade"
	echo "$PREFIX$("$PG_CONFIG" --bindir)"
}

# The commit of the release whose data and dumps must keep opening.
RELEASE_COMMIT=9ee6e84

# For the tests of updates: makes a second private installation, and builds that release
# for it.  The tests put either version's files there.  Without git's history they skip.
install_release() {
	local source=$BUILD/release-$RELEASE_COMMIT
	git -C "$ROOT" cat-file -e "$RELEASE_COMMIT^{commit}" 2>/dev/null || return 0
	(
		flock 9
		[[ ! -e $source/.complete ]] || exit 0
		mkdir -p "$source"
		git -C "$ROOT" archive "$RELEASE_COMMIT" | tar -x -C "$source"
		make -s -C "$source" -j "$(nproc)" PG_CONFIG="$PG_CONFIG" ${CC:+"CC=$CC"} >&2
		touch "$source/.complete"
	) 9>"$source.lock"
	(install_under "$SCRATCH/release")
	export PG_TOPICS_RELEASE_BUILD=$source
	export PG_TOPICS_RELEASE_BINDIR
	PG_TOPICS_RELEASE_BINDIR=$SCRATCH/release$("$PG_CONFIG" --bindir)
}

# Installs under the scratch directory and puts that installation first on PATH.
install_privately() {
	find_postgresql
	make_scratch
	install_under "$SCRATCH/install"
	export PG_TOPICS_BINDIR
	PG_TOPICS_BINDIR=$PREFIX$("$PG_CONFIG" --bindir)
	PATH=$PG_TOPICS_BINDIR:$PATH

	# Nothing may lead a client to one of the user's own servers.
	local variable
	for variable in $(compgen -e -X '!PG[A-Z]*'); do
		unset "$variable"
	done
	export PGHOST=$SCRATCH
}
