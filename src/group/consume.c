/*
 * consume.c
 *	  Exactly-once consumption inside the database: consume and peek.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "group/change_lanes.h"
#include "group/delivery_guard.h"
#include "group/lane_scan.h"
#include "group/manage.h"
#include "read/result.h"
#include "util/args.h"

static void
take_records(RecordResult *result, LaneScan *scan, int max_records)
{
	LanePosition *position = &scan->position;
	Record		  record;

	while (result->count < max_records && lanes_next(scan))
	{
		bool delayed = false;

		while (result->count < max_records && lane_next_record(scan, &record))
		{
			delayed =
				position->delays.count > 0 && position_wait_if_delayed(position, record.offset);
			if (delayed)
				break;
			result_take(result, scan->reader, &record, NULL);
		}

		/* A member that timed out may still hold receipts for this lane. */
		if (position->member_id != NO_MEMBER)
			position_revoke(position);
		lane_finish_at(scan, delayed ? record.offset : scan->reader->position);
	}
	lanes_end(scan);
}

PG_FUNCTION_INFO_V1(topics_consume);
Datum
topics_consume(PG_FUNCTION_ARGS)
{
	char		  *name = name_arg(fcinfo, 1, "group_name");
	int			   max_records = max_records_arg(fcinfo, 2);
	Topic		  *topic;
	ConsumerGroup *group;
	RecordResult   result;
	LaneScan	   scan;
	bool		   created;

	prevent_if_read_only("topics.consume()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	result_begin(&result, fcinfo, "consume_bytes");
	group = group_open_or_create(topic, name, &created);
	if (group == NULL)
	{
		result_end(&result);
		return 0;
	}
	if (lane_change_is_pending(group))
		lane_change_if_quiet(topic, group);

	/*
	 * Read with the statement's snapshot.  With a newer one, a join would miss
	 * the rows that were committed along with a record.
	 */
	lanes_begin(&scan, topic, group, read_sql_members(topic, group), NO_MEMBER, GetActiveSnapshot(),
				true);
	take_records(&result, &scan, max_records);
	guard_delivery(fcinfo, DELIVERY_CONSUME, result.count);
	result_end(&result);
	return 0;
}

/*
 * It takes no lock on the group.  A seek or a change of lanes that commits
 * meanwhile writes positions that our snapshot does not see, and the scan passes
 * over those lanes.
 */
PG_FUNCTION_INFO_V1(topics_peek);
Datum
topics_peek(PG_FUNCTION_ARGS)
{
	char			 *name = name_arg(fcinfo, 1, "group_name");
	int				  max_records = max_records_arg(fcinfo, 2);
	Topic			 *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	ConsumerGroup	 *group = group_find(topic, name);
	const MemberList  no_members = {0};
	const MemberList *member_list = &no_members;
	RecordResult	  result;
	LaneScan		  scan;

	if (group == NULL)
		group = group_as_if_created(topic, name);
	else
	{
		group_check_access(topic, group);
		member_list = read_sql_members(topic, group);
	}
	result_begin(&result, fcinfo, "peek_bytes");
	lanes_begin_dry_run(&scan, topic, group, member_list, GetActiveSnapshot());
	take_records(&result, &scan, max_records);
	result_end(&result);
	return 0;
}
