/*
 * broker_settings.c
 *	  The settings of all that is not a topic, under Kafka's names.  Clients cannot change them.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "kafka/cluster/broker_settings.h"
#include "kafka/process/settings.h"
#include "kafka/process/topic_template.h"
#include "kafka/topics/brokers.h"
#include "kafka/topics/topic_settings.h"

#define SETTING(name, type_, value) \
	{ \
		name, value, true, SOURCE_STATIC, .type = (type_) \
	}
#define NUMBER(name, number) SETTING(name, TYPE_INT, psprintf("%d", number))

static ConfigList
copy_list(const DescribedConfig *configs, int count, int room)
{
	return (ConfigList){
		memcpy(palloc(room * sizeof(DescribedConfig)), configs, count * sizeof(DescribedConfig)),
		count};
}

/* The defaults for topics are what a Kafka client's new topic would have. */
static void
add_topic_defaults(ConfigList *list, int partitions)
{
	Topic topic = topic_with_settings(topic_template().config, partitions);

	for (int i = 0; i < TOPIC_SETTINGS; i++)
	{
		DescribedConfig config = describe_setting(&topic, &topic_settings[i]);

		config.name = topic_settings[i].broker_name;
		config.read_only = true;
		if (config.source == SOURCE_TOPIC)
			config.source = SOURCE_STATIC;
		if (config.name != NULL)
			list->items[list->count++] = config;
	}
}

static const char *
endpoints(const Broker *broker)
{
	const char *address = psprintf(strchr(broker->host, ':') != NULL ? "[%s]:%d" : "%s:%d",
								   broker->host, broker->port);

	return psprintf("%s://%s,%s://%s", listener_name(true), address, listener_name(false), address);
}

ConfigList
broker_settings(void)
{
	const KafkaSettings *ours = &kafka_settings;
	const Broker		*broker = this_broker();
	int					 partitions = Max(1, ours->auto_create_partitions);
	DescribedConfig		 own[] = {
			 SETTING("advertised.listeners", TYPE_LIST, endpoints(broker)),
			 SETTING("auto.create.topics.enable", TYPE_BOOLEAN,
				 ours->auto_create_partitions > 0 ? "true" : "false"),
			 NUMBER("broker.id", broker->node_id),
			 SETTING("connections.max.idle.ms", TYPE_LONG,
					 psprintf("%d", ours->idle_timeout_ms > 0 ? ours->idle_timeout_ms : -1)),
			 NUMBER("default.replication.factor", 1),
			 SETTING("delete.topic.enable", TYPE_BOOLEAN, "true"),
			 NUMBER("group.consumer.heartbeat.interval.ms", ours->consumer_heartbeat_interval_ms),
			 NUMBER("group.consumer.session.timeout.ms", ours->consumer_session_timeout_ms),
			 NUMBER("group.initial.rebalance.delay.ms", ours->initial_rebalance_delay_ms),
			 NUMBER("max.connections", ours->max_connections),
			 NUMBER("node.id", broker->node_id),
			 NUMBER("num.io.threads", ours->workers),
			 NUMBER("num.partitions", partitions),
			 SETTING("sasl.enabled.mechanisms", TYPE_LIST,
				 ours->tls == TLS_ON ? "SCRAM-SHA-256,PLAIN" : "SCRAM-SHA-256"),
			 NUMBER("socket.request.max.bytes", ours->max_request_bytes),
			 NUMBER("transaction.max.timeout.ms", ours->max_transaction_timeout_ms),
	 };
	ConfigList list = copy_list(own, lengthof(own), lengthof(own) + TOPIC_SETTINGS);

	add_topic_defaults(&list, partitions);
	return list;
}

/* The one logger is the server's.  What it logs for the listener at LOG is Kafka's WARN. */
ConfigList
logger_settings(void)
{
	DescribedConfig root = {"root", "WARN", true, SOURCE_LOGGER};

	if (log_min_messages <= DEBUG1)
		root.value = "DEBUG";
	else if (log_min_messages >= FATAL)
		root.value = "FATAL";
	else if (log_min_messages == INFO || log_min_messages == NOTICE)
		root.value = "INFO";
	return copy_list(&root, 1, 1);
}

/* All groups have the same. */
ConfigList
group_settings(void)
{
	DescribedConfig shared[] = {
		NUMBER("consumer.heartbeat.interval.ms", kafka_settings.consumer_heartbeat_interval_ms),
		NUMBER("consumer.session.timeout.ms", kafka_settings.consumer_session_timeout_ms)};

	return copy_list(shared, lengthof(shared), lengthof(shared));
}

/* No metrics are collected from clients, so every name is as Kafka shows one that is unused. */
ConfigList
client_metrics_settings(void)
{
	static DescribedConfig unused[] = {
		{"interval.ms", "300000", true, SOURCE_DEFAULT, .type = TYPE_INT},
		{"match", "", true, SOURCE_DEFAULT, .type = TYPE_LIST},
		{"metrics", "", true, SOURCE_DEFAULT, .type = TYPE_LIST}};

	return (ConfigList){unused, lengthof(unused)};
}
