# shellcheck shell=bash
# How scripts/test runs each kind of test.  Each run_* function adds to these.
passed=0
skipped=0
failures=()

# Seconds after which one test file counts as hung.
TEST_TIMEOUT=${TEST_TIMEOUT:-1200}

# attempt NAME COMMAND...: counts the command as one test.  Its output is left in OUTPUT.
attempt() {
	local name=$1 started=$SECONDS
	shift
	OUTPUT=$SCRATCH/output
	if "$@" >"$OUTPUT" 2>&1 </dev/null; then
		# This is how prove reports a file that skips all of its tests.
		if grep -q '^Result: NOTESTS' "$OUTPUT"; then
			echo "skipped $name: $(sed -n 's/.* skipped: //p' "$OUTPUT")"
			skipped=$((skipped + 1))
			return
		fi
		echo "ok      $name ($((SECONDS - started)) s)"
		passed=$((passed + 1))
	else
		echo "FAILED  $name ($((SECONDS - started)) s)"
		failures+=("$name")
		return 1
	fi
}

# For a program that explains its own failures.
run_program() {
	attempt "$@" || cat "$OUTPUT"
}

# installcheck RESULTS VARIABLE=VALUE...
installcheck() {
	MAKE_TIMEOUT=$TEST_TIMEOUT run_make installcheck REGRESS= ISOLATION= \
		EXTRA_REGRESS_OPTS="--outputdir=${1#"$BUILD"/}" "${@:2}"
}

# run_pg_regress REGRESS|ISOLATION EXPECTED_DIRECTORY FILE...
# The server has the default settings, as it has for a user's "make installcheck".
run_pg_regress() {
	local variable=$1 expected=$2 results=$BUILD/${1,,} file name actual
	for file in "${@:3}"; do
		[[ -v SERVER_LOG ]] || start_cluster fsync=off
		name=$(basename "${file%.*}")
		actual=${results#"$ROOT"/}/results/$name.out
		rm -f "$actual"
		attempt "$file" installcheck "$results" "$variable=$name" && continue
		if [[ ! -s $actual ]]; then
			cat "$OUTPUT"
		elif [[ -f $expected/$name.out ]]; then
			diff -u "$expected/$name.out" "$actual" | head -n 200 || true
		else
			echo "There is no $expected/$name.out yet."
		fi
		[[ ! -s $actual ]] || echo "The actual output is in $actual"
		# A crash must not fail the tests that follow.
		for _ in {1..100}; do
			pg_isready -q && break
			sleep 0.2
		done
	done
}

# test_other_version MAJOR PG_CONFIG: that is the pg_config to try before conda-forge's.
test_other_version() {
	local program=$2
	if ! is_complete_postgresql "$program"; then
		program=$(conda_programs "postgresql=$1")/pg_config || return
	fi
	PG_CONFIG=$program COPT=-Werror scripts/test regress isolation
}

# Prints the pg_config of PostgreSQL 18, found as for pg18, unless that is no upgrade.
later_pg_config() {
	local debian=/usr/lib/postgresql/18/bin/pg_config programs
	[[ $("$PG_CONFIG" --version) != "PostgreSQL 18"* ]] || return 0
	if is_complete_postgresql "$debian"; then
		echo "$debian"
	elif have micromamba; then
		programs=$(conda_programs postgresql=18) || return
		echo "$programs/pg_config"
	fi
}

# run_versions MAJOR...: builds without warnings, and runs regress and isolation, on each.
run_versions() {
	local major debian
	for major; do
		debian=/usr/lib/postgresql/$major/bin/pg_config
		if is_complete_postgresql "$debian" || have micromamba; then
			run_program "pg$major" test_other_version "$major" "$debian"
		else
			echo "SKIPPED pg$major: PostgreSQL $major is not installed, and there is no micromamba to fetch it"
			skipped=$((skipped + 1))
		fi
	done
}

# The tests run as the server's user, who may be unable to read the checkout.
run_tap() {
	local copy=$SCRATCH/checkout work=$SCRATCH/tap logs=$BUILD/tap support modules file log
	(($#)) || return 0
	support=$(dirname "$("$PG_CONFIG" --pgxs)")/../test
	# A PostgreSQL built without TAP support has no modules, but another version's will do.
	for modules in "$support/perl" /usr/lib/postgresql/*/lib/pgxs/src/test/perl; do
		[[ ! -d $modules ]] || break
	done
	mkdir "$copy"
	tar -c --exclude=./build --exclude=./.git --exclude=node_modules . | tar -x -C "$copy"
	chmod -R a+rX "$copy"
	mkdir -p "$logs"

	for file; do
		make_server_directory "$work"
		if ! attempt "$file" as_server timeout --foreground "$TEST_TIMEOUT" env -C "$copy" \
			-u PGDATA -u PGUSER HOME="$work" TMPDIR="$work" PG_REGRESS="$support/regress/pg_regress" \
			TESTDIR="$work" TESTDATADIR="$work/tmp_check" TESTLOGDIR="$work/tmp_check/log" \
			PG_TEST_PORT_DIR="$work/ports" prove -I "$modules" -I test/perl "$file"; then
			cat "$OUTPUT"
			for log in "$work"/tmp_check/log/regress_log_*; do
				tail -n 15 "$log"
			done
			echo "The logs are in ${logs#"$ROOT"/}"
		fi
		for log in "$work"/tmp_check/log/*; do
			cp "$log" "$logs"
		done
		stop_servers "$work"
		rm -rf "$work"
	done
}

# Sets interpreter, NODE_PATH and CLASSPATH to what the files in test/clients list.
install_clients() {
	local directory
	if [[ -f test/clients/requirements.txt ]]; then
		interpreter=$(cached fill_venv test/clients/requirements.txt)/bin/python
	fi
	if [[ -f test/clients/package.json ]]; then
		directory=$(cached fill_npm test/clients/package*.json)
		export NODE_PATH=$directory/node_modules
	fi
	if [[ -f test/clients/pom.xml ]]; then
		directory=$(cached fill_maven test/clients/pom.xml)
		export CLASSPATH="$directory/*"
	fi
	if [[ -f test/clients/go.mod ]]; then install_go_modules test/clients; fi
}

# pytest_share NUMBER JOBS TEST...: runs every JOBS-th test, from that one on.
pytest_share() {
	local number=$1 jobs=$2 tests=("${@:3}") share=() report=$SCRATCH/pytest-$1.txt status=0 i
	for ((i = number; i < ${#tests[@]}; i += jobs)); do share+=("${tests[i]}"); done
	: >"$report"
	# The shell has a background job ignore Ctrl-C.
	PG_TOPICS_REPORT=$report env --default-signal=INT timeout --foreground $((3 * TEST_TIMEOUT)) \
		"$interpreter" -B -m pytest -q -m "$marks" "${share[@]}" </dev/null || status=$?
	# 5 means that only slow tests were chosen.
	if ((status != 0 && status != 5)) && ! grep -q ^failed "$report"; then
		echo "failed pytest" >>"$report"
	fi
}

# run_pytest INCLUDE_SLOW TEST...
# Tests mostly wait for servers, so many files are shared out between two processes.
run_pytest() {
	local interpreter=$PYTHON marks='not slow' jobs=${PYTEST_JOBS:-2} others=() number outcome name
	(($# > 1)) || return 0
	(($# > 8)) || jobs=1
	if $1; then
		install_clients
		marks=
	fi
	for ((number = 1; number < jobs; number++)); do
		pytest_share "$number" "$jobs" "${@:2}" >"$SCRATCH/pytest-$number.out" 2>&1 &
		others+=($!)
	done
	pytest_share 0 "$jobs" "${@:2}"
	for ((number = 1; number < jobs; number++)); do
		wait "${others[number - 1]}"
		cat "$SCRATCH/pytest-$number.out"
	done
	while read -r outcome name; do
		case $outcome in
		passed) passed=$((passed + 1)) ;;
		skipped) skipped=$((skipped + 1)) ;;
		*) failures+=("$name") ;;
		esac
	done < <(cat "$SCRATCH"/pytest-*.txt)
}
