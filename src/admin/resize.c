/*
 * resize.c
 *	  Starting a new segment, with the same partitions or another number.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "admin/admin.h"
#include "admin/kafka_partitioner.h"
#include "group/lane_limit.h"
#include "meta/definition.h"
#include "meta/tables.h"
#include "read/wakeup.h"
#include "store/maintenance_request.h"
#include "util/args.h"
#include "write/roll.h"

void
resize_insert(const Topic *topic, int partitions, bool preserve_order, const int64 *end_offsets,
			  TimestampTz resized_at)
{
	catalog_execute(
		"WITH resized AS (UPDATE topics_data.topic SET partitions = $4 WHERE id = $1)"
		" INSERT INTO topics_data.resize (topic_id, epoch, from_partitions, to_partitions,"
		" preserve_order, end_offsets, resized_at) VALUES ($1, $2, $3, $4, $5, $6, $7)",
		INT4_ARG(topic->id), INT4_ARG(topic->layout.nresizes), INT4_ARG(topic->layout.partitions),
		INT4_ARG(partitions), BOOL_ARG(preserve_order),
		INT8S_ARG(end_offsets, Max(topic->layout.width, partitions)), TIME_ARG(resized_at));
}

PG_FUNCTION_INFO_V1(topics_roll);
Datum
topics_roll(PG_FUNCTION_ARGS)
{
	Topic *topic = admin_lock(admin_open(fcinfo, "topics.roll()"), ShareUpdateExclusiveLock);

	roll_at_commit(topic);
	maintenance_at_commit(topic->id, topic->relid);
	PG_RETURN_VOID();
}

static void
check_kafka_order(const Topic *topic, int partitions)
{
	const char *problem = kafka_order_problem(topic, partitions);

	if (problem != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot keep the order of keys when resizing topic \"%s\" to %d partitions",
						topic->name, partitions),
				 errdetail_internal("%s", problem),
				 errhint("Choose another count, stop the Kafka producers for 15 minutes, or pass "
						 "preserve_order => false.")));
}

PG_FUNCTION_INFO_V1(topics_resize);
Datum
topics_resize(PG_FUNCTION_ARGS)
{
	Topic *topic = admin_open(fcinfo, "topics.resize()");
	int	   partitions = partition_count_arg(fcinfo, 1, "partitions");
	bool   preserve_order = DatumGetBool(required_arg(fcinfo, 2, "preserve_order"));
	int64 *end_offsets;

	if (partitions == topic->layout.partitions)
		PG_RETURN_VOID();

	/* Every record that was hashed over the old count is written by now. */
	topic = admin_exclude_producers(topic, "resize");
	if (partitions == topic->layout.partitions)
		PG_RETURN_VOID();

	if (preserve_order)
		check_kafka_order(topic, partitions);
	lane_limit_check_resize(topic, partitions);
	end_offsets = roll_now(topic, partitions);
	resize_insert(topic, partitions, preserve_order, end_offsets, GetCurrentTimestamp());
	topic_changed(topic);
	definition_store(topic->id);
	wakeup_at_end(topic->id);
	maintenance_at_commit(topic->id, topic->relid);
	PG_RETURN_VOID();
}
