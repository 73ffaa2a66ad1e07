/*
 * forward.c
 *	  Sending batches to the nodes that own their partitions, and taking them there.
 *
 * Each batch travels as varints for its partition, its earliest time and whether
 * it has strays, then its length and its stored form.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "batch/varint.h"
#include "cluster/citus.h"
#include "cluster/request.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "write/deferral.h"
#include "write/forward.h"
#include "write/writer.h"

/* A larger transaction is sent in parts. */
#define MAX_UNSENT_BYTES (8 * 1024 * 1024)

typedef struct Parcel
{
	NodeRequest	   request;
	int32		   topic_id;
	StringInfoData batches;
} Parcel;

static MemoryContext parcel_context;
static List			*parcels;
static int64		 unsent_bytes;

/* On the receiving node: for each partition of the latest request, its last offset. */
static int64 *received_offsets;

static Parcel *
parcel_for(const Topic *topic, int node)
{
	Parcel	 *parcel;
	ListCell *cell;

	foreach (cell, parcels)
	{
		parcel = lfirst(cell);
		if (parcel->topic_id == topic->id && parcel->request.node == node)
			return parcel;
	}
	parcel = palloc(sizeof(Parcel));
	*parcel = (Parcel){{node, pstrdup(topic->name)}, topic->id};
	initStringInfo(&parcel->batches);
	parcels = lappend(parcels, parcel);
	return parcel;
}

void
forward_add(const Topic *topic, const FinishedBatch *finished)
{
	MemoryContext  caller;
	StringInfo	   out;
	StringInfoData packed;
	char		  *at;

	if (transaction_is_preparing())
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot send a record of topic \"%s\" to another node from a transaction "
						"that is being prepared",
						topic->name),
				 citus_is_participant()
					 ? errhint("In a trigger on a shard, call topics.schedule() with now().")
					 : errhint("Use COMMIT, or connect to the partition's owner.")));
	if (parcel_context == NULL)
		parcel_context =
			AllocSetContextCreate(TopMemoryContext, "pg_topics forward", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(parcel_context);
	out = &parcel_for(topic, topic->layout.owners[finished->partition])->batches;
	initStringInfo(&packed);
	batch_pack(&finished->batch, &packed);

	enlargeStringInfo(out, 4 * MAX_VARLONG_SIZE + packed.len);
	at = put_varint(out->data + out->len, finished->partition);
	at = put_varint(at, finished->min_timestamp);
	at = put_varint(at, finished->strays);
	at = put_sized_bytes(at, (Bytes){packed.data, packed.len});
	out->len = (int) (at - out->data);
	unsent_bytes += packed.len;
	pfree(packed.data);
	MemoryContextSwitchTo(caller);

	if (unsent_bytes >= MAX_UNSENT_BYTES)
		forward_send(false);
}

bool
forward_send(bool last)
{
	MemoryContext caller;
	ListCell	 *cell;

	if (likely(parcels == NIL))
		return false;
	foreach (cell, parcels)
	{
		Parcel *parcel = lfirst(cell);

		parcel->request.payload = (Bytes){parcel->batches.data, parcel->batches.len};
	}
	caller = MemoryContextSwitchTo(parcel_context);
	requests_send("SELECT topics_data.receive_batches($1[1], $2)", parcels, last);
	MemoryContextSwitchTo(caller);
	forward_forget();
	return true;
}

void
forward_forget(void)
{
	if (likely(parcels == NIL))
		return;
	parcels = NIL;
	unsent_bytes = 0;
	MemoryContextReset(parcel_context);
}

static void
take_offset(HeapTuple row, TupleDesc desc, void *offset)
{
	bool isnull;

	*(int64 *) offset = DatumGetInt64(heap_getattr(row, 1, desc, &isnull));
}

/* Citus asks over the connection that took the batches. */
int64
forward_last_offset(const Topic *topic, int partition)
{
	int64 offset = -1;

	catalog_query("SELECT o::bigint FROM topics_data.ask_node($1,"
				  " 'SELECT topics_data.received_offset($1[1]::int)::text', ARRAY[$2::text]) o",
				  SQL_ARGS(INT4_ARG(topic->layout.owners[partition]), INT4_ARG(partition)),
				  take_offset, &offset);
	return offset;
}

static void
read_batch(const Topic *topic, const char **at, const char *end, FinishedBatch *finished)
{
	const char *problem = "it is cut short";
	int32		strays = 0;
	Bytes		stored;

	if (get_varint(at, end, &finished->partition) &&
		get_varlong(at, end, &finished->min_timestamp) && get_varint(at, end, &strays) &&
		get_sized_bytes(at, end, &stored) && !bytes_is_null(stored) &&
		(problem = batch_unpack(stored, &finished->batch)) == NULL)
		problem = batch_check_crc(&finished->batch);
	if (problem != NULL)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("another node has sent a bad batch for topic \"%s\": %s",
							   topic->name, problem),
						errhint("Install the same version of pg_topics on every node.")));
	finished->strays = strays != 0;
	topic_check_partition(topic, finished->partition, topic->layout.partitions);
}

PG_FUNCTION_INFO_V1(topics_receive_batches);
Datum
topics_receive_batches(PG_FUNCTION_ARGS)
{
	Topic	   *topic = request_topic(fcinfo, TOPIC_WRITE);
	Bytes		batches = bytes_from_bytea(PG_GETARG_DATUM(1));
	const char *end = batches.data + batches.len;

	if (received_offsets == NULL)
		received_offsets = MemoryContextAllocZero(TopMemoryContext, sizeof(int64) * MAX_PARTITIONS);
	for (const char *at = batches.data; at < end;)
	{
		FinishedBatch finished;

		read_batch(topic, &at, end, &finished);

		/* A move that has committed on the sender may still be committing here. */
		if (!layout_owns(&topic->layout, finished.partition))
			topic = placement_lock(topic, ShareLock);
		received_offsets[finished.partition] = writer_store_finished(topic, &finished);
	}
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_received_offset);
Datum
topics_received_offset(PG_FUNCTION_ARGS)
{
	int partition = PG_GETARG_INT32(0);

	request_check_caller();
	if (received_offsets == NULL || partition < 0 || partition >= MAX_PARTITIONS)
		elog(ERROR, "this connection has received no batch for partition %d", partition);
	PG_RETURN_INT64(received_offsets[partition]);
}
