# shellcheck shell=bash
# Installs what is missing: Debian packages on the system, the rest in a cache.

PYTHON=/usr/bin/python3
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/pg_topics

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		have sudo || die "there is no sudo, so run this as root: $*"
		sudo "$@"
	fi
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@" >/dev/null
}

update_package_lists() {
	[[ -v package_lists_updated ]] || apt_get update || say "Going on with the old package lists."
	package_lists_updated=1
}

# install_packages PACKAGE...: does nothing on a system without apt.
install_packages() {
	have apt-get || return 0
	local package installed missing=()
	installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
	for package in $(printf '%s\n' "$@" | sort -u); do
		grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "Installing Debian packages: ${missing[*]}"
	update_package_lists
	apt_get install -y --no-install-recommends "${missing[@]}" || return
	# The tests start their own copies of the servers that these packages would leave running.
	[[ -d /run/systemd/system ]] || return 0
	for package in "${missing[@]}"; do
		case $package in
		pgbouncer | prometheus | patroni | etcd-server) as_root systemctl -q disable --now "${package%-server}" ;;
		esac
	done
}

# Completes the newest PostgreSQL that is installed, else installs Debian's default.
install_postgresql() {
	local major status=0 no_cluster=/etc/postgresql-common/createcluster.d/pg_topics.conf
	major=$(printf '%s\n' /usr/lib/postgresql/*/bin/postgres | cut -d/ -f5 | sort -n | tail -n 1)
	if ((${major:-0} < 15)); then
		update_package_lists
		major=$(LC_ALL=C apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]\+\)$/\1/p')
		((${major:-0} >= 15)) || die "apt offers no PostgreSQL 15 or later; install one and set PG_CONFIG"
	fi
	# Debian's package would otherwise create a cluster and start it.
	as_root install -D -m 644 /dev/stdin "$no_cluster" <<<'create_main_cluster = false'
	install_packages "postgresql-$major" "postgresql-server-dev-$major" || status=$?
	as_root rm "$no_cluster"
	((status == 0)) || die "could not install PostgreSQL $major"
	export PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
}

# fill_once DIRECTORY FILL ARGUMENT...: prints the directory, after running
# "FILL DIRECTORY ARGUMENT..." unless that has succeeded before.
fill_once() {
	local directory=$1 fill=$2
	shift 2
	mkdir -p "${directory%/*}"
	(
		flock 9
		if [[ ! -e $directory/.complete ]]; then
			say "Installing ${*#"$ROOT"/} into $directory"
			rm -rf "$directory"
			mkdir "$directory"
			"$fill" "$directory" "$@" >&2 || die "could not fill $directory"
			touch "$directory/.complete"
		fi
	) 9>"$directory.lock" || return
	echo "$directory"
}

# cached FILL FILE...: a directory that is filled once for each content of the files.
cached() {
	fill_once "$CACHE/${1#fill_}-$(cat "${@:2}" | sha256sum | cut -c 1-12)" "$@"
}

# conda_programs PACKAGE[=VERSION]: prints the directory of its programs.  Needs micromamba.
conda_programs() (
	local cache=$CACHE directory
	umask 022
	mkdir -p "$cache"
	# A server must read its files, and root's home is often closed to the server's user.
	as_server test -x "$cache" || cache=/var/cache/pg_topics
	directory=$(fill_once "$cache/conda-${1/=/-}" fill_conda "$1") && echo "$directory/env/bin"
)

fill_conda() {
	micromamba create -q -y -p "$1/env" --override-channels -c conda-forge "$2"
}

fill_venv() {
	"$PYTHON" -m venv --system-site-packages "$1" && "$1/bin/pip" install -q --ignore-installed -r "$2"
}

fill_npm() {
	{ have npm || install_packages npm; } &&
		cp "${@:2}" "$1" && npm install --prefix "$1" --silent --no-audit --no-fund
}

fill_maven() {
	{ have mvn && have javac || install_packages maven default-jdk-headless; } &&
		cp "$2" "$1" && mvn -q -B -f "$1/pom.xml" dependency:copy-dependencies -DoutputDirectory="$1"
}

# install_go_modules DIRECTORY: Debian's Go is too old for them, so a missing one is conda-forge's.
install_go_modules() {
	if ! have go; then
		have micromamba || die "the tests need Go, or micromamba to install it"
		PATH=$(conda_programs go):$PATH
		export CGO_ENABLED=0
	fi
	go -C "$1" mod download || die "could not download the modules of $1/go.mod"
}
