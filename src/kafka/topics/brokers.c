/*
 * brokers.c
 *	  The brokers of this cluster.  There is one, which leads everything.
 */
#include "postgres.h"

#include "kafka/process/settings.h"
#include "kafka/topics/brokers.h"

Broker *
this_broker(void)
{
	Address address = kafka_advertised_address();
	Broker *broker = palloc(sizeof(Broker));

	*broker = (Broker){NODE_ID, pstrdup(address.host), address.port};
	return broker;
}

Brokers
cluster_brokers(void)
{
	return (Brokers){this_broker(), 1, NODE_ID};
}

bool
is_broker(int32 node_id)
{
	return node_id == NODE_ID;
}

MetadataPartition
place_partition(const Topic *topic, int partition)
{
	static Number only_us = {NODE_ID};

	return (MetadataPartition){.index = partition,
							   .leader = NODE_ID,
							   .leader_epoch = leader_epoch(),
							   .replicas = {&only_us, 1},
							   .in_sync_replicas = {&only_us, 1}};
}

const char *
listener_name(bool with_sasl)
{
	if (kafka_settings.tls == TLS_ON)
		return with_sasl ? "SASL_SSL" : "SSL";
	return with_sasl ? "SASL_PLAINTEXT" : "PLAINTEXT";
}
