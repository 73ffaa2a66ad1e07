/*
 * settings.c
 *	  The listener's settings.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "kafka/process/settings.h"
#include "partitioner/partitioner.h"

#define MEGABYTE (1024 * 1024)

KafkaSettings kafka_settings;

static const struct config_enum_entry tls_modes[] = {
	{"off", TLS_OFF, false},  {"on", TLS_ON, false},  {"insecure", TLS_INSECURE, false},
	{"false", TLS_OFF, true}, {"true", TLS_ON, true}, {"no", TLS_OFF, true},
	{"yes", TLS_ON, true},	  {"0", TLS_OFF, true},	  {"1", TLS_ON, true},
	{NULL, 0, false}};

bool
parse_address(const char *text, Address *address)
{
	const char *colon = strrchr(text, ':');
	char	   *end;
	long		port;
	size_t		length;

	if (colon == NULL)
		return false;
	port = strtol(colon + 1, &end, 10);
	length = colon - text;
	if (text[0] == '[' && colon[-1] == ']')
	{
		text++;
		length -= 2;
	}
	else if (strcspn(text, ":/, ") < length)
		return false;
	if (*end != '\0' || port < 1 || port > PG_UINT16_MAX || length == 0 ||
		length >= sizeof(address->host))
		return false;
	strlcpy(address->host, text, length + 1);
	address->port = (int) port;
	return true;
}

static bool
check_address(char **value, void **extra, GucSource source)
{
	Address address;

	GUC_check_errhint("Give one host and port, such as \"127.0.0.1:9092\" or \"[::1]:9092\".");
	return (*value)[0] == '\0' || parse_address(*value, &address);
}

Address
kafka_listen_address(void)
{
	Address address;

	if (!parse_address(kafka_settings.listen, &address))
		ereport(ERROR,
				(errcode(ERRCODE_CONFIG_FILE_ERROR), errmsg("pg_topics.kafka_listen is empty")));
	return address;
}

Address
kafka_advertised_address(void)
{
	Address address;

	return parse_address(kafka_settings.advertise, &address) ? address : kafka_listen_address();
}

static void
define_string(const char *name, const char *description, char **variable, const char *value,
			  GucContext context, GucStringCheckHook check)
{
	DefineCustomStringVariable(name, description, NULL, variable, value, context, 0, check, NULL,
							   NULL);
}

static void
define_group_time(const char *name, const char *description, int *variable, int value, int least)
{
	DefineCustomIntVariable(name, description, NULL, variable, value, least, 60 * 60 * 1000,
							PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
}

void
kafka_define_settings(void)
{
	KafkaSettings *settings = &kafka_settings;

	define_string("pg_topics.kafka_database",
				  "Database whose topics are served over Kafka's protocol; empty for none.",
				  &settings->database, "", PGC_POSTMASTER, NULL);
	define_string("pg_topics.kafka_listen", "Host and port on which Kafka clients are accepted.",
				  &settings->listen, "127.0.0.1:9092", PGC_POSTMASTER, check_address);
	define_string("pg_topics.kafka_advertise",
				  "Host and port that Kafka clients are told to use; empty for kafka_listen.",
				  &settings->advertise, "", PGC_SIGHUP, check_address);
	define_string("pg_topics.kafka_anonymous_role",
				  "Role of Kafka clients that do not log in; empty to refuse them.",
				  &settings->anonymous_role, "", PGC_SIGHUP, NULL);
	DefineCustomEnumVariable("pg_topics.kafka_tls", "Whether Kafka clients connect with TLS.",
							 "\"insecure\" allows an address other than loopback without it.",
							 &settings->tls, TLS_OFF, tls_modes, PGC_POSTMASTER, 0, NULL, NULL,
							 NULL);
	DefineCustomIntVariable("pg_topics.kafka_auto_create_partitions",
							"Partitions of a topic that a Kafka client creates by using it.",
							"0 turns automatic creation off.", &settings->auto_create_partitions, 1,
							0, MAX_PARTITIONS, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"pg_topics.kafka_workers", "Most processes that store Kafka producers' records at once.",
		NULL, &settings->workers, 2, 1, MAX_KAFKA_WORKERS, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("pg_topics.kafka_max_connections", "Most Kafka connections at once.",
							NULL, &settings->max_connections, 4096, 1, 1000000, PGC_POSTMASTER, 0,
							NULL, NULL, NULL);
	DefineCustomIntVariable("pg_topics.kafka_max_request_size",
							"Largest request from a Kafka client that has logged in.", NULL,
							&settings->max_request_bytes, 100 * MEGABYTE, 64 * 1024, 256 * MEGABYTE,
							PGC_SIGHUP, GUC_UNIT_BYTE, NULL, NULL, NULL);
	DefineCustomIntVariable("pg_topics.kafka_max_buffer_size",
							"Memory for all Kafka connections' requests and responses.", NULL,
							&settings->max_buffer_megabytes, 1024, 2, PG_INT32_MAX, PGC_SIGHUP,
							GUC_UNIT_MB, NULL, NULL, NULL);
	DefineCustomIntVariable("pg_topics.kafka_max_transaction_timeout",
							"Longest transaction.timeout.ms that a Kafka producer may ask for.",
							"An open transaction holds back the readers of its partitions.",
							&settings->max_transaction_timeout_ms, 15 * 60 * 1000, 1, PG_INT32_MAX,
							PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	define_group_time("pg_topics.kafka_initial_rebalance_delay",
					  "Time for which a new classic group waits for more members.",
					  &settings->initial_rebalance_delay_ms, 3000, 0);
	define_group_time("pg_topics.kafka_consumer_session_timeout",
					  "Time after which a silent member of the consumer protocol is removed.",
					  &settings->consumer_session_timeout_ms, 45000, 100);
	define_group_time("pg_topics.kafka_consumer_heartbeat_interval",
					  "Time between the heartbeats of a member of the consumer protocol.",
					  &settings->consumer_heartbeat_interval_ms, 5000, 10);
	DefineCustomIntVariable("pg_topics.kafka_idle_timeout",
							"Time after which an idle Kafka connection is closed.",
							"0 keeps it for ever.", &settings->idle_timeout_ms, 10 * 60 * 1000, 0,
							PG_INT32_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
}
