# A topic with a little of every kind of state, for a backup or an upgrade to carry.
package TopicsState;

use strict;
use warnings;

use Exporter 'import';
use Test::More;
use TopicsTest qw(connect_to);

our @EXPORT_OK = qw(check_state make_state);

sub describe
{
	my ($db) = @_;

	$db->do(q{SET TimeZone = 'UTC'});
	return join "\n", map { @{ $db->selectcol_arrayref("SELECT r::text FROM ($_) AS r ORDER BY 1") } } (
		'SELECT partition, "offset", key, md5(value::text), headers, ts FROM topic.kept',
		q{SELECT partitions, config, key_type, value_type, owner FROM topics.list WHERE topic = 'kept'},
		q{SELECT * FROM topics.partitions WHERE topic IN ('kept', 'emptied')},
		q{SELECT group_name, owner, lanes, paused, config FROM topics.groups WHERE topic = 'kept'},
		q{SELECT group_name, partition, committed_offset, lag, waiting_for FROM topics.lag WHERE topic = 'kept'},
		q{SELECT has_table_privilege('reader', 'topic.kept', p), p FROM unnest('{SELECT,INSERT}'::text[]) AS p},
		q{SELECT topics.last_sequence('kept', 'p')});
}

# make_state(CONNINFO): returns what check_state expects to find.
sub make_state
{
	my $db = connect_to(shift);
	my $produce = q{SELECT topics.produce('kept', 'key' || n %% 7, to_jsonb(n), '{"h": "v"}',
		producer => 'p', sequence => n) FROM generate_series(%d, %d) AS n};

	$db->do($_)
	  for (
		'CREATE ROLE reader',
		q{SELECT topics.create_topic('kept', 2, value_type => 'jsonb',
			config => '{"compression": "zstd", "partitioner": "crc32"}')},
		'GRANT SELECT ON topic.kept TO reader',
		sprintf($produce, 0, 49),
		q{SELECT topics.resize('kept', 3)},
		sprintf($produce, 50, 99),
		q{SELECT topics.produce('kept', 'large', jsonb_agg(md5(n::text))) FROM generate_series(1, 2000) AS n},
		q{SET ROLE reader; SELECT topics.create_group('kept', 'half', config => '{"lanes": 2}'); RESET ROLE},
		q{CREATE TABLE handled AS SELECT key, value FROM topics.consume('kept', 'half', 20)},
		q{ALTER TABLE handled ADD id serial},
		q{SELECT topics.create_topic('emptied'); SELECT topics.produce_batch('emptied', NULL, '{a,b,c}')},
		q{SELECT topics.roll('emptied')},
		q{SELECT topics.delete_records('emptied', 0, 3)},
		q{CALL topics.maintain('emptied')});
	return describe($db);
}

# check_state(CONNINFO, EXPECTED, NAME): the state is there, and work goes on from it.
sub check_state
{
	my ($conninfo, $expected, $name) = @_;
	my $db = connect_to($conninfo);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is(describe($db), $expected, "$name: records, config, grants, groups and sequences");
	is($db->selectrow_array(q{SELECT "offset" FROM topics.append('emptied', NULL, 'd')}),
		3, "$name: offsets continue");

	$db->do($_)
	  for (
		q{SELECT topics.resize('kept', 5)},
		q{SELECT topics.produce('kept', 'key' || n % 7, to_jsonb(n), producer => 'p', sequence => n)
			FROM generate_series(90, 119) AS n},
		q{SELECT topics.create_topic('new'); SELECT topics.create_group('new', 'g')});
	1 while $db->do(q{INSERT INTO handled SELECT key, value FROM topics.consume('kept', 'half', 9)}) > 0;
	is( $db->selectrow_array(
			q{SELECT count(*) || ' ' || count(*) FILTER (WHERE step <> 7)
			FROM (SELECT value::int - lag(value::int) OVER (PARTITION BY key ORDER BY id) AS step
				FROM handled WHERE key <> 'large') AS steps}),
		'120 0',
		"$name: the group gets the rest once, in each key's order");
	return;
}

1;
