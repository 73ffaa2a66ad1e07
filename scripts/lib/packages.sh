# shellcheck shell=bash disable=SC2034
# The Debian packages that the scripts install when they are missing.
# PostgreSQL itself is chosen in dependencies.sh.

BUILD_PACKAGES=(
	gcc
	libc6-dev
	libkrb5-dev
	liblz4-dev
	libsnappy-dev
	libssl-dev
	libzstd-dev
	make
	zlib1g-dev
)

LINT_PACKAGES=(
	clang-format
	clang-tidy
	libperl-critic-perl
	mypy
	python3-psycopg
	python3-venv
	shellcheck
)

# For scripts/test.
TEST_PACKAGES=(
	clang
	git
	kcat
	libclang-rt-dev
	libdbd-pg-perl
	libipc-run-perl
	openssl
	perl
	pgbouncer
	prometheus
	python3-confluent-kafka
	python3-kafka
	python3-psycopg
	python3-pytest
)

# For scripts/test --all.
SLOW_TEST_PACKAGES=(
	build-essential
	debhelper
	etcd-server
	patroni
	postgresql-server-dev-all
	python3-alembic
	python3-django
	python3-etcd
	python3-psycopg2
	python3-venv
	unzip
)

# For the Kafka workloads of bench/run.
KAFKA_BENCH_PACKAGES=(
	librdkafka-dev
	python3-confluent-kafka
)

# For bench/run.
BENCH_PACKAGES=(
	libpq-dev
	python3-psycopg
)
