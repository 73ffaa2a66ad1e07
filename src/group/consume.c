/*
 * consume.c
 *	  Exactly-once consumption inside the database: consume and wait.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "group/change_lanes.h"
#include "group/lane_scan.h"
#include "read/result.h"
#include "util/args.h"

PG_FUNCTION_INFO_V1(topics_consume);
Datum
topics_consume(PG_FUNCTION_ARGS)
{
	char			 *name = name_arg(fcinfo, 1, "group_name");
	int				  max_records = max_records_arg(fcinfo, 2);
	Topic			 *topic;
	ConsumerGroup	 *group;
	const MemberList *member_list;
	RecordResult	  result;
	LaneScan		  scan;
	Record			  record;
	bool			  created;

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
	member_list = member_list_read(group);
	member_list_refuse_external(topic, group, member_list);

	/* With a fresher snapshot, a join would miss the rows that came with a record. */
	lanes_begin(&scan, topic, group, member_list, NO_MEMBER, GetActiveSnapshot(), true);
	while (result.count < max_records && lanes_next(&scan))
	{
		while (result.count < max_records && lane_next_record(&scan, &record))
			result_take(&result, scan.reader, &record, NULL);
		if (scan.position.member_id != NO_MEMBER)
			position_revoke(&scan.position);
		lane_finish(&scan);
	}
	lanes_end(&scan);
	result_end(&result);
	return 0;
}

typedef struct WaitCall
{
	char *group_name;
	bool  found;
} WaitCall;

static LookResult
look_for_records(const Topic *topic, Snapshot snapshot, TimestampTz *look_again_at, void *context)
{
	WaitCall		 *call = context;
	bool			  created;
	ConsumerGroup	 *group = group_open_or_create(topic, call->group_name, &created);
	const MemberList *member_list;
	LaneScan		  scan;
	Record			  record;

	if (group == NULL)
		return LOOK_BLOCKED;
	member_list = member_list_read(group);
	member_list_refuse_external(topic, group, member_list);

	/* Another lane's record counts too: a resize may be waiting for us to pass it. */
	lanes_begin(&scan, topic, group, member_list, NO_MEMBER, snapshot, false);
	while (!call->found && lanes_next(&scan))
		call->found = scan.out_of_range || reader_next(scan.reader, &record);
	lanes_end(&scan);

	/* Nobody would see a new group while we waited. */
	if (created)
		return LOOK_DONE;
	group_unlock(topic, group->name, ShareLock);
	return call->found ? LOOK_DONE : lanes_outlook(&scan, look_again_at);
}

PG_FUNCTION_INFO_V1(topics_wait);
Datum
topics_wait(PG_FUNCTION_ARGS)
{
	char	*topic = required_string(fcinfo, 0, "topic");
	WaitCall call = {.group_name = name_arg(fcinfo, 1, "group_name")};

	wakeup_wait(topic, deadline_arg(fcinfo, 2, "timeout"), look_for_records, &call);
	PG_RETURN_BOOL(call.found);
}
