/*
 * idempotence.c
 *	  Storing each batch of an idempotent producer once, and in order.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "kafka/process/lock_quota.h"
#include "kafka/records/idempotence.h"
#include "store/uncommitted_batch.h"
#include "write/transactional_id.h"

#define NUMBERS_PER_BATCH ((int) (sizeof(RememberedBatch) / sizeof(int64)))

enum
{
	COLUMN_TOPIC_ID,
	COLUMN_PRODUCER_ID,
	COLUMN_PARTITION,
	COLUMN_VERSION,
	COLUMN_EPOCH,
	COLUMN_WRITTEN_AT,
	COLUMN_BATCHES,
	COLUMN_COUNT
};

static const CatalogColumn producer_columns[] = {
	[COLUMN_TOPIC_ID] = {"topic_id", INT4OID},
	[COLUMN_PRODUCER_ID] = {"producer_id", INT8OID},
	[COLUMN_PARTITION] = {"partition", INT4OID},
	[COLUMN_VERSION] = {"version", INT8OID},
	[COLUMN_EPOCH] = {"epoch", INT2OID},
	[COLUMN_WRITTEN_AT] = {"written_at", TIMESTAMPTZOID},
	[COLUMN_BATCHES] = {"batches", INT8ARRAYOID},
};

static CatalogTable producer_table = CATALOG_TABLE("kafka_producer", producer_columns);

bool
producer_lock(int64 producer_id)
{
	static int64 previous = -1;

	/* A request's batches nearly always have one producer, and so one lock. */
	if (producer_id != previous)
		lock_quota_charge(1);
	previous = producer_id;
	return object_lock(LOCK_PRODUCER, (uint32) (producer_id >> 32), (uint32) producer_id,
					   ExclusiveLock, false);
}

VersionStore *
producers_open(void)
{
	return versions_open(&producer_table, RowExclusiveLock);
}

/* Sequences wrap from the greatest int32 to 0. */
static int64
sequence_after(int64 sequence, int32 distance)
{
	return (sequence + distance) & PG_INT32_MAX;
}

KafkaError
producer_check(VersionStore *store, int32 topic_id, int partition, const Batch *batch,
			   TimestampTz began, ProducerState *state, int64 *stored_at)
{
	Datum		key[] = {Int32GetDatum(topic_id), Int64GetDatum(batch->producer_id),
						 Int32GetDatum(partition)};
	int64		last_sequence = sequence_after(batch->base_sequence, batch->last_offset_delta);
	VersionInfo info;
	ArrayType  *batches;
	int16		epoch;

	*stored_at = -1;
	*state = (ProducerState){topic_id, partition};
	if (!versions_find(store, key, 0, &info))
		return KAFKA_OK;
	state->version = info.version;
	epoch = DatumGetInt16(store->values[COLUMN_EPOCH]);
	if (batch->producer_epoch < epoch)
		return KAFKA_INVALID_PRODUCER_EPOCH;
	if (batch->producer_epoch > epoch)
		return batch->base_sequence == 0 ? KAFKA_OK : KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;

	batches = DatumGetArrayTypeP(store->values[COLUMN_BATCHES]);
	state->nbatches = ArrayGetNItems(ARR_NDIM(batches), ARR_DIMS(batches)) / NUMBERS_PER_BATCH;
	if (state->nbatches < 1 || state->nbatches > REMEMBERED_BATCHES)
		elog(ERROR, "state of Kafka producer " INT64_FORMAT " is corrupt", batch->producer_id);
	memcpy(state->batches,
		   int64_array_values(PointerGetDatum(batches), state->nbatches * NUMBERS_PER_BATCH),
		   state->nbatches * sizeof(RememberedBatch));
	for (int i = 0; i < state->nbatches; i++)
		if (state->batches[i].first_sequence == batch->base_sequence &&
			state->batches[i].last_sequence == last_sequence)
			*stored_at = state->batches[i].base_offset;

	/* After an abort, a client may give a new batch the sequence of one that it took for lost. */
	if (*stored_at >= 0 && DatumGetTimestampTz(store->values[COLUMN_WRITTEN_AT]) < began)
		return KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
	if (*stored_at >= 0 || batch->base_sequence ==
							   sequence_after(state->batches[state->nbatches - 1].last_sequence, 1))
		return KAFKA_OK;
	return KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
}

void
producer_remember(VersionStore *store, ProducerState *state, const Batch *batch, int64 base_offset)
{
	if (state->nbatches == REMEMBERED_BATCHES)
		memmove(state->batches, state->batches + 1, --state->nbatches * sizeof(RememberedBatch));
	state->batches[state->nbatches++] = (RememberedBatch){
		batch->base_sequence, sequence_after(batch->base_sequence, batch->last_offset_delta),
		base_offset};
	producer_store(store, state, batch);
}

void
producer_store(VersionStore *store, const ProducerState *state, const Batch *batch)
{
	Datum values[COLUMN_COUNT];
	bool  nulls[COLUMN_COUNT] = {0};

	values[COLUMN_TOPIC_ID] = Int32GetDatum(state->topic_id);
	values[COLUMN_PRODUCER_ID] = Int64GetDatum(batch->producer_id);
	values[COLUMN_PARTITION] = Int32GetDatum(state->partition);
	values[COLUMN_VERSION] = Int64GetDatum(state->version + 1);
	values[COLUMN_EPOCH] = Int16GetDatum(batch->producer_epoch);
	values[COLUMN_WRITTEN_AT] = TimestampTzGetDatum(GetCurrentTransactionStartTimestamp());
	values[COLUMN_BATCHES] =
		int64_array((const int64 *) state->batches, state->nbatches * NUMBERS_PER_BATCH);
	versions_append(store, values, nulls);
}

/*
 * An id's entries under groups go one round after it does.  By then no producer can
 * be counting on them, as one that takes the name again has another producer id.
 */
static bool
delete_old_states(void *unused)
{
	if (!OidIsValid(get_extension_oid("pg_topics", true)))
		return true;
	catalog_query("DELETE FROM topics_data.kafka_producer "
				  "WHERE written_at < now() - interval '7 days'",
				  NULL, 0, NULL, NULL);
	catalog_query("DELETE FROM topics_data.transactional_committer c WHERE NOT EXISTS ("
				  "SELECT FROM topics_data.transactional_id t"
				  " WHERE t.name = c.transactional_id AND t.producer_id = c.producer_id)",
				  NULL, 0, NULL, NULL);
	uncommitted_forget_orphans();
	transactional_ids_forget(InvalidOid, GetCurrentTimestamp() - 7 * USECS_PER_DAY, PG_INT32_MAX);
	return true;
}

void
expire_producers(void)
{
	ErrorData *error = try_transaction(delete_old_states, NULL);

	if (error != NULL)
		log_error(error);
}
