# Captures, privileges and groups without an owner come through pg_dump and pg_upgrade.
# Also keys in other collations and encodings.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use TopicsTest qw(start_node);

my $node = start_node('table_dump');
my $directory = PostgreSQL::Test::Utils::tempdir;

$node->safe_psql('postgres', 'CREATE ROLE keeper LOGIN; CREATE ROLE gone; CREATE DATABASE source OWNER keeper');
$node->safe_psql(
	'source', q{
	CREATE EXTENSION pg_topics;
	SET ROLE keeper;
	SELECT topics.create_topic('changes');
	SELECT topics.set_types('changes', value_type => 'jsonb');
	COMMENT ON FOREIGN TABLE topic.changes IS 'Changes';
	GRANT SELECT ON topic.changes TO PUBLIC;
	CREATE VIEW operations AS SELECT key, value->>'op' AS op FROM topic.changes;
	CREATE TABLE parts (dropped int, "Région" text, id int, PRIMARY KEY ("Région", id))
		PARTITION BY LIST ("Région");
	ALTER TABLE parts DROP dropped;
	CREATE TABLE parts_a PARTITION OF parts FOR VALUES IN ('a');
	SELECT topics.capture('parts', 'changes');
	CREATE TABLE parts_b PARTITION OF parts FOR VALUES IN ('b');
	INSERT INTO parts VALUES ('a', 1), ('b', 2);
	SELECT topics.create_group('changes', 'kept');
	SET ROLE gone;
	SELECT topics.create_group('changes', 'orphan');
	RESET ROLE;
	DROP ROLE gone;
	CREATE ROLE gone;
});

sub stranger_is_refused
{
	my ($database) = @_;
	my (undef, undef, $error) =
	  $node->psql($database, q{SET ROLE gone; SELECT topics.consume('changes', 'orphan')});

	like($error, qr/permission denied for group/, "$database: a new role of that name is a stranger");
	return;
}

sub check_restored
{
	my ($database) = @_;

	$node->safe_psql($database, q{SET ROLE keeper; INSERT INTO parts VALUES ('a', 3); TRUNCATE parts_b});
	is( $node->safe_psql($database, 'TABLE operations'),
		join("\n", '["a",1]|insert', '["b",2]|insert', '["a",3]|insert', '["b",2]|delete'),
		"$database: the restore published nothing, and the capture goes on");
	is( $node->safe_psql($database, 'SELECT name, owner FROM topics_data.consumer_group ORDER BY name'),
		"kept|keeper\norphan|keeper",
		"$database: the topic's owner gets a dropped role's group");
	stranger_is_refused($database);
	is( $node->safe_psql($database, q{SET ROLE keeper; SELECT count(*) FROM topics.consume('changes', 'orphan')}),
		4, "$database: the topic's owner can use the group");
	return;
}

stranger_is_refused('source');
$node->command_ok([ 'pg_dump', '-U', 'keeper', '-Fc', '-f', "$directory/dump", 'source' ],
	"the database's owner dumps");
$node->command_ok([ 'pg_dump', '--inserts', '-f', "$directory/dump.sql", 'source' ], 'plain dump');
$node->safe_psql('postgres', "CREATE DATABASE $_ OWNER keeper") for qw(parallel plain);

$node->command_ok([ 'pg_restore', '--exit-on-error', '-j2', '-d', 'parallel', "$directory/dump" ],
	'parallel restore');
check_restored('parallel');

$node->command_ok([ 'psql', '-X', '-v', 'ON_ERROR_STOP=1', '-f', "$directory/dump.sql", 'plain' ],
	'plain restore');
check_restored('plain');

# pg_restore --clean cannot drop the primary keys of partitions, with or without us.
$node->safe_psql('source', 'ALTER TABLE parts DROP CONSTRAINT parts_pkey');
$node->command_ok([ 'pg_dump', '-Fc', '-f', "$directory/dump", 'source' ], 'dump without a primary key');
$node->command_ok([ 'pg_restore', '--exit-on-error', '--clean', '-d', 'source', "$directory/dump" ],
	'restore with --clean');
check_restored('source');

$node->safe_psql('postgres', 'CREATE DATABASE upgraded OWNER keeper');
$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'upgraded', "$directory/dump" ], 'restore');

# Pruning by key compares bytes, so it must stand back where equal keys can differ.
SKIP:
{
	skip 'needs ICU', 1
	  if $node->psql('postgres',
		q{CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)});
	is( $node->safe_psql(
			'postgres', q{
			DO $$ BEGIN PERFORM topics.create_topic('cased', 8); END $$;
			INSERT INTO topic.cased (key) VALUES ('abc'), ('ABC'), ('Abc'), ('abd');
			SELECT count(*) FROM topic.cased WHERE key = 'aBC' COLLATE caseless}),
		3, 'a nondeterministic collation hides no key');
}

$node->safe_psql('postgres', q{CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0});
is( $node->safe_psql(
		'latin', q{
		CREATE EXTENSION pg_topics;
		CREATE TABLE words (word text PRIMARY KEY);
		DO $$ BEGIN PERFORM topics.create_topic('words', 8), topics.capture('words', 'words'); END $$;
		INSERT INTO words VALUES (chr(233));
		SELECT value::json->'new'->>'word' = key, partition = topics.partition_for('\xc3a9'::bytea, 8)
		FROM topic.words WHERE key = chr(233)}),
	't|t', 'keys are captured and found in a LATIN1 database');

$node->safe_psql('postgres', "DROP DATABASE $_") for qw(source parallel plain latin);

my $old = $node;
$old->stop;
$node = PostgreSQL::Test::Cluster->new('upgraded');
$node->init(extra => [ '--encoding=UTF8', '--no-locale' ]);
chdir $directory or die "could not enter $directory: $!";
my $programs = $old->config_data('--bindir');
command_ok(
	[
		'pg_upgrade', '--no-sync', '-d', $old->data_dir, '-D', $node->data_dir,
		'-b', $programs, '-B', $programs, '-s', $node->host, '-p', $old->port, '-P', $node->port
	],
	'pg_upgrade');
chdir '/' or die "could not leave $directory: $!";
$node->start;
check_restored('upgraded');
like(($node->psql('upgraded', 'ALTER TABLE topic.changes RENAME TO other'))[2],
	qr/cannot rename/, 'the guard came through pg_upgrade');

done_testing();
