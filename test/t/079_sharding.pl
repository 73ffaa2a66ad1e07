# The recipe in docs/replication.md: one keyed stream over several servers, with postgres_fdw.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use TopicsTest qw(connect_to error_of start_node);

my $router = start_node('router');

plan skip_all => 'postgres_fdw is not installed'
  if !$router->safe_psql('postgres', q{SELECT 1 FROM pg_available_extensions WHERE name = 'postgres_fdw'});

my @shards = map { start_node("shard_$_") } 0, 1;
my ($recipe) = slurp_file('docs/replication.md') =~ /```sql skip\n(CREATE EXTENSION postgres_fdw;.*?)```/s
  or die 'the page has no recipe';

$recipe =~ s/host 'shard(\d)', dbname 'app'/
	sprintf "host '%s', port '%d', dbname 'postgres'", $shards[$1]->host, $shards[$1]->port/ge;
$_->safe_psql('postgres', q{SELECT topics.create_topic('orders', 4)}) for @shards;
$router->safe_psql('postgres', $recipe);

my $db = connect_to($router->connstr('postgres'));

sub on_shards
{
	my ($sql) = @_;
	return join ' ', map { $_->safe_psql('postgres', $sql) } @shards;
}

$db->do(qq{INSERT INTO orders SELECT 'key' || n % 100, n FROM generate_series($_, $_ + 499) AS n}) for 0, 500;
$db->do(q{BEGIN; INSERT INTO orders SELECT 'key' || n, 'rolled back' FROM generate_series(1, 10) AS n; ROLLBACK});

is($db->selectrow_array(q{SELECT count(*) || ' ' || count(DISTINCT value) FROM orders}),
	'1000 1000', 'each committed record is there once');
is(on_shards(q{SELECT DISTINCT topics.partition_for(key, 2, 'crc32') FROM topic.orders}),
	'0 1', 'a key has one server');
is(on_shards('SELECT count(DISTINCT partition) FROM topic.orders'), '4 4', 'each server uses all its partitions');
is( on_shards(
		q{SELECT bool_and(step = 100) FROM (
			SELECT value::int - lag(value::int) OVER (PARTITION BY key ORDER BY "offset") AS step
			FROM topics.consume('orders', 'g', 1000)) AS steps}),
	't t',
	"each key's records are in order");
like(error_of($db, q{INSERT INTO orders VALUES (NULL, 'v')}), qr/^23514/, 'a record needs a key');

my %key_of = map { @$_ }
  @{ $db->selectall_arrayref(q{SELECT topics.partition_for(key, 2, 'crc32'), min(key) FROM orders GROUP BY 1}) };

$shards[1]->stop('immediate');
like(error_of($db, "INSERT INTO orders VALUES ('$key_of{1}', 'v')"), qr/^08/, "a stopped server's keys fail");
is(error_of($db, "INSERT INTO orders VALUES ('$key_of{0}', 'v')"), 'no error', 'the others go on');

done_testing();
