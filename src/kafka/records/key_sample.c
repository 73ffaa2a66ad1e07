/*
 * key_sample.c
 *	  Finding out which partitioner a topic's Kafka producers use.
 *
 * A request says only where its records are to go.  So each writer tries every
 * partitioner on a few hundred keys of each topic, a few times a minute.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "admin/kafka_partitioner.h"
#include "kafka/records/idempotence.h"
#include "kafka/records/key_sample.h"

#define MIN_KEYS		   32
#define MAX_KEYS		   256
#define MAX_KEYS_PER_BATCH 32

/* A few records that name their partition do not count against a partitioner. */
#define MIN_FITTING_PERCENT 90

/* A few keys can fit by chance.  Another partitioner than the topic's must beat such odds. */
#define MIN_ODDS 1e6

#define SAMPLE_INTERVAL_MS 10000
#define NOTE_INTERVAL_MS   300000 /* what KAFKA_CLIENT_MEMORY has to spare */
#define LOG_INTERVAL_MS	   600000

/* Dropped topics would pile up, so we start afresh beyond this. */
#define MAX_TOPICS 100000

struct KeySample
{
	int32		  topic_id;
	Millis		  ends_at;
	int			  keys;
	int			  fitting[PARTITIONER_COUNT];
	uint64		  distinct; /* a bit for each key, by its hash */
	Millis		  next_note_at[PARTITIONER_UNKNOWN + 1];
	TransactionId noted_by[PARTITIONER_UNKNOWN + 1]; /* until it is known to have committed */
	Millis		  next_log_at;
};

/* The values of librdkafka's setting "partitioner", by ours. */
static const char *const librdkafka_names[PARTITIONER_COUNT] = {
	"murmur2_random", "consistent_random", "fnv1a_random"};

static const char *const default_of[PARTITIONER_COUNT] = {"the Java client and KafkaJS",
														  "librdkafka", "Sarama"};

static bool
keys_fit(const KeySample *sample, int partitioner)
{
	return sample->fitting[partitioner] * 100 >= sample->keys * MIN_FITTING_PERCENT;
}

static int
fitting_partitioner(const KeySample *sample)
{
	int found = PARTITIONER_OTHER;

	for (int partitioner = 0; partitioner < PARTITIONER_COUNT; partitioner++)
		if (keys_fit(sample, partitioner))
			found = found == PARTITIONER_OTHER ? partitioner : PARTITIONER_UNKNOWN;
	return found;
}

static bool
may_fit_by_chance(const KeySample *sample, const Topic *topic)
{
	return !keys_fit(sample, (int) topic->config.partitioner) &&
		   fitting_partitioner(sample) != PARTITIONER_OTHER &&
		   pow(topic->layout.width, pg_popcount64(sample->distinct)) < MIN_ODDS;
}

static bool
needs_more_keys(const KeySample *sample, const Topic *topic)
{
	return sample->keys < MIN_KEYS || (sample->keys < MAX_KEYS && may_fit_by_chance(sample, topic));
}

static int
finding(const KeySample *sample, const Topic *topic)
{
	if (needs_more_keys(sample, topic))
		return PARTITIONER_UNKNOWN;
	return may_fit_by_chance(sample, topic) ? PARTITIONER_OTHER : fitting_partitioner(sample);
}

KeySample *
key_sample_of(const Topic *topic)
{
	static HTAB *samples;
	KeySample	*sample;
	bool		 found;
	Millis		 now = clock_now();

	if (samples != NULL && hash_get_num_entries(samples) > MAX_TOPICS)
	{
		hash_destroy(samples);
		samples = NULL;
	}
	if (samples == NULL)
		samples = hash_create("Kafka key samples", 64,
							  &(HASHCTL){.keysize = sizeof(int32), .entrysize = sizeof(KeySample)},
							  HASH_ELEM | HASH_BLOBS);
	sample = hash_search(samples, &topic->id, HASH_ENTER, &found);
	if (!found)
		*sample = (KeySample){topic->id, now + SAMPLE_INTERVAL_MS};
	if (now >= sample->ends_at && !needs_more_keys(sample, topic))
	{
		sample->ends_at = now + SAMPLE_INTERVAL_MS;
		sample->keys = 0;
		sample->distinct = 0;
		memset(sample->fitting, 0, sizeof(sample->fitting));
	}
	return sample;
}

int
key_sample_room(const KeySample *sample)
{
	return Min(MAX_KEYS - sample->keys, MAX_KEYS_PER_BATCH);
}

/* The producer may not know of the latest resizes. */
static bool
hash_fits(const Layout *layout, uint32 hash, int partition)
{
	TimestampTz forgotten = GetCurrentTransactionStartTimestamp() - KAFKA_CLIENT_MEMORY;
	int			width = 1;

	for (int epoch = 0; epoch < layout->nresizes; epoch++)
	{
		width = Max(width, layout->resizes[epoch].from_partitions);
		if (layout->resizes[epoch].resized_at > forgotten && (int) (hash % width) == partition)
			return true;
	}
	return (int) (hash % layout->width) == partition;
}

void
key_sample_add(KeySample *sample, const Topic *topic, Bytes key, int partition)
{
	sample->keys++;
	sample->distinct |= UINT64CONST(1) << (hash_bytes((const uint8 *) key.data, key.len) & 63);
	for (int partitioner = 0; partitioner < PARTITIONER_COUNT; partitioner++)
		sample->fitting[partitioner] +=
			hash_fits(&topic->layout,
					  partitioner_hash((Partitioner) partitioner, key.data, key.len), partition);
}

static void
log_mismatch(const Topic *topic, int found)
{
	int own = (int) topic->config.partitioner;

	ereport(
		LOG,
		(errmsg("Kafka producers do not place the keys of topic \"%s\" as its partitioner %s does",
				topic->name, partitioner_names[own]),
		 errdetail("Their keys fit %s, the default of %s.", partitioner_names[found],
				   default_of[found]),
		 errhint("A key that is also produced in SQL ends up in two partitions. Give the "
				 "producers the topic's partitioner (in librdkafka, partitioner=%s), or create "
				 "the topic with theirs.",
				 librdkafka_names[own])));
}

/* A note is lost if its shared commit fails, and resize would then not know of the producers. */
static bool
note_is_due(KeySample *sample, int found, Millis now)
{
	TransactionId *xid = &sample->noted_by[found];

	if (now >= sample->next_note_at[found])
		return true;
	if (!TransactionIdIsValid(*xid) || TransactionIdIsCurrentTransactionId(*xid))
		return false;
	if (!TransactionIdDidCommit(*xid))
		return true;
	*xid = InvalidTransactionId;
	return false;
}

void
key_sample_report(KeySample *sample, const Topic *topic)
{
	int	   found = finding(sample, topic);
	Millis now = clock_now();

	/* No producer has a negative id, so this lock only keeps two writers from the same rows. */
	if (!note_is_due(sample, found, now) || !producer_lock(-1 - (int64) topic->id))
		return;
	kafka_partitioner_note(topic, found);
	sample->noted_by[found] = GetCurrentTransactionId();
	sample->next_note_at[found] = now + NOTE_INTERVAL_MS;

	/* Where none fits, producers usually name their partitions on purpose, as Kafka Streams does. */
	if (found < PARTITIONER_COUNT && found != topic->config.partitioner &&
		now >= sample->next_log_at)
	{
		log_mismatch(topic, found);
		sample->next_log_at = now + LOG_INTERVAL_MS;
	}
}
