/*
 * brokers.c
 *	  The brokers of this cluster, and which of them has each partition.
 */
#include "postgres.h"

#include "kafka/process/settings.h"
#include "kafka/topics/brokers.h"

static Broker
broker_at(int node, const Address *address)
{
	return (Broker){broker_of_node(node), pstrdup(address->host), address->port};
}

static Broker *
new_broker(int node, const Address *address)
{
	Broker *broker = palloc(sizeof(Broker));

	*broker = broker_at(node, address);
	return broker;
}

Broker *
this_broker(void)
{
	Address address = kafka_advertised_address();

	return new_broker(this_node(), &address);
}

Broker *
controller_broker(void)
{
	return node_is_up(CONTROLLER_NODE)
			   ? new_broker(CONTROLLER_NODE, &node_status(CONTROLLER_NODE)->address)
			   : NULL;
}

Brokers
cluster_brokers(void)
{
	int				  count;
	const NodeStatus *nodes = cluster_nodes(&count);
	Brokers			  brokers = {palloc(count * sizeof(Broker))};

	for (int i = 0; i < count; i++)
		if (nodes[i].is_up)
			brokers.items[brokers.count++] = broker_at(nodes[i].node, &nodes[i].address);
	brokers.controller = node_is_up(CONTROLLER_NODE) ? broker_of_node(CONTROLLER_NODE) : -1;
	return brokers;
}

bool
is_served(const Topic *topic)
{
	return topic_is_distributed(topic) || is_controller();
}

MetadataPartition
place_partition(const Topic *topic, int partition)
{
	int node = topic_is_distributed(topic) ? (int) topic->layout.owners[partition] : this_node();
	const NodeStatus *status = node_status(node);
	Number			 *owner = palloc(sizeof(Number));
	bool			  is_up = status != NULL && status->is_up;

	owner->value = broker_of_node(node);
	return (MetadataPartition){.error = is_up ? KAFKA_OK : KAFKA_LEADER_NOT_AVAILABLE,
							   .index = partition,
							   .leader = is_up ? owner->value : -1,
							   .leader_epoch = epoch_base(topic, partition) +
											   (status != NULL ? status->timeline : 1),
							   .replicas = {owner, 1},
							   .in_sync_replicas = {owner, 1},
							   .offline_replicas = {owner, is_up ? 0 : 1}};
}

const char *
listener_name(bool with_sasl)
{
	if (kafka_settings.tls == TLS_ON)
		return with_sasl ? "SASL_SSL" : "SSL";
	return with_sasl ? "SASL_PLAINTEXT" : "PLAINTEXT";
}
