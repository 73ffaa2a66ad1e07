/*
 * kafka_partitioner.c
 *	  How Kafka producers place a topic's keys, and which resizes that allows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "admin/kafka_partitioner.h"
#include "meta/query.h"

typedef struct Sightings
{
	KafkaProducers producers;
	TimestampTz	   last_seen_at[PARTITIONER_UNKNOWN + 1];
} Sightings;

static const char *
partitioner_name(int partitioner)
{
	if (partitioner < PARTITIONER_COUNT)
		return partitioner_names[partitioner];
	return partitioner == PARTITIONER_OTHER ? "other" : "unknown";
}

static void
add_sighting(HeapTuple row, TupleDesc desc, void *context)
{
	Sightings	   *sightings = context;
	KafkaProducers *producers = &sightings->producers;
	bool			isnull;
	char		   *name = SPI_getvalue(row, desc, 1);
	TimestampTz		first = DatumGetTimestampTz(SPI_getbinval(row, desc, 2, &isnull));
	TimestampTz		last = DatumGetTimestampTz(SPI_getbinval(row, desc, 3, &isnull));

	producers->first_seen_at = Min(producers->first_seen_at, first);
	producers->last_seen_at = Max(producers->last_seen_at, last);
	for (int partitioner = 0; partitioner <= PARTITIONER_UNKNOWN; partitioner++)
		if (strcmp(name, partitioner_name(partitioner)) == 0)
			sightings->last_seen_at[partitioner] = last;
}

KafkaProducers
kafka_producers_of(const Topic *topic)
{
	int			own = (int) topic->config.partitioner;
	Sightings	seen = {{DT_NOEND, DT_NOBEGIN, own}};
	TimestampTz latest = 0;
	int			found = 0;

	catalog_query("SELECT partitioner, first_seen_at, last_seen_at"
				  " FROM topics_data.kafka_partitioner WHERE topic_id = $1",
				  SQL_ARGS(INT4_ARG(topic->id)), add_sighting, &seen);

	/* Time counts back from the last finding, so that the answer lasts while producers are idle. */
	for (int partitioner = 0; partitioner <= PARTITIONER_OTHER; partitioner++)
		latest = Max(latest, seen.last_seen_at[partitioner]);
	for (int partitioner = 0; partitioner <= PARTITIONER_OTHER && latest != 0; partitioner++)
	{
		if (seen.last_seen_at[partitioner] < latest - KAFKA_CLIENT_MEMORY)
			continue;
		if (found++ == 0 || partitioner == own)
			seen.producers.partitioner = partitioner;
	}
	seen.producers.mixed = found > 1;
	return seen.producers;
}

void
kafka_partitioner_note(const Topic *topic, int partitioner)
{
	SqlArg args[] = {INT4_ARG(topic->id), TEXT_ARG(partitioner_name(partitioner)),
					 TIME_ARG(GetCurrentTransactionStartTimestamp())};

	if (catalog_query("UPDATE topics_data.kafka_partitioner SET last_seen_at = $3"
					  " WHERE topic_id = $1 AND partitioner = $2",
					  args, lengthof(args), NULL, NULL) == 0)
		catalog_query(
			"INSERT INTO topics_data.kafka_partitioner"
			" (topic_id, partitioner, first_seen_at, last_seen_at) VALUES ($1, $2, $3, $3)",
			args, lengthof(args), NULL, NULL);
}

/* kafka/records/README.md explains these cases. */
const char *
kafka_order_problem(const Topic *topic, int partitions)
{
	KafkaProducers producers = kafka_producers_of(topic);
	int			   width = topic->layout.width;

	if (producers.last_seen_at < GetCurrentTimestamp() - KAFKA_CLIENT_MEMORY)
		return NULL;

	/* Whole batches then go from a surplus partition to its heir, whatever chose the partition. */
	if (width % partitions == 0 && width % topic->layout.partitions == 0)
		return NULL;
	if (partitions > width && partitions % width != 0)
		return psprintf(
			"Kafka producers write to it, and %d is not a multiple of the %d partitions "
			"that they see.",
			partitions, width);
	if (producers.mixed)
		return "Kafka producers write to it with different partitioners.";
	if (producers.partitioner == PARTITIONER_OTHER)
		return "Kafka producers write to it with an unknown partitioner, or name their partitions.";
	return NULL;
}
