# A second consumer cannot overtake the first across a resize, unless the
# resize was told to behave as Kafka's does.

setup
{
	SELECT topics.create_topic('orders', 6);
	SELECT topics.create_group('orders', 'shipping');
}
setup { SELECT topics.produce('orders', 'order-1', 'PAID'); }
teardown { SELECT topics.drop_topic('orders'); }

session ann
step ann_begins		{ BEGIN; }
step ann_consumes	{ SELECT partition, value FROM topics.consume('orders', 'shipping'); }
step ann_consumes_one	{ SELECT partition, value FROM topics.consume('orders', 'shipping', 1); }
step ann_commits	{ COMMIT; }
step ann_rolls_back	{ ROLLBACK; }

session bob
step bob_snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS one; }
step bob_waits		{ SELECT topics.wait('orders', 'shipping', '0'); }
step bob_consumes	{ SELECT partition, value FROM topics.consume('orders', 'shipping', 1); }
step bob_ships		{ SELECT topics.produce('orders', 'order-1', 'SHIPPED'); }
step bob_reports	{ SELECT * FROM topics.remap_keys('orders', 12); }
step bob_commits	{ COMMIT; }

session admin
step resize				{ SELECT topics.resize('orders', 8); }
step resize_like_kafka	{ SELECT topics.resize('orders', 8, preserve_order => false); }
step ship				{ SELECT topics.produce('orders', 'order-1', 'SHIPPED'); }
step rewind				{ SELECT FROM topics.seek('orders', 'shipping', 'earliest'); }
step history			{ SELECT partition, value, epoch FROM topics.key_history('orders', 'order-1'); }

# An open consumer does not delay the resize.  SHIPPED waits for its commit.
permutation ann_begins ann_consumes resize ship bob_waits bob_consumes ann_commits bob_waits bob_consumes

# If it rolls back, PAID comes first again.
permutation ann_begins ann_consumes resize ship ann_rolls_back bob_consumes bob_consumes

# Seeking back restores the barrier.
permutation resize ship bob_consumes bob_consumes rewind ann_begins ann_consumes_one bob_consumes ann_commits bob_consumes

permutation ann_begins ann_consumes resize_like_kafka ship bob_waits bob_consumes ann_commits

# A snapshot from before the resize reports on the old layout, but produces into the new one.
permutation bob_snapshot resize bob_reports bob_ships bob_commits history
