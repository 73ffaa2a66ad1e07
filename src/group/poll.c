/*
 * poll.c
 *	  Delivering records to a member, at least once.
 *
 * Each lane counts attempts for one record, its suspect: the one that was
 * nacked since the last delivery, or else the first that is not done.
 */
#include "postgres.h"

#include "access/xact.h"

#include "group/cache.h"
#include "group/change_lanes.h"
#include "group/dead_letter.h"
#include "group/lane_scan.h"
#include "group/members.h"
#include "group/receipt.h"
#include "read/result.h"
#include "util/args.h"
#include "write/xact.h"

typedef struct PollCall
{
	char		*group_name;
	char		*member_name;
	int32		 member_id;
	int			 room; /* for more records */
	bool		 changed_member_list;
	RecordResult result;
} PollCall;

/* What a delivery's last two columns are made from, with its offset. */
typedef union DeliveryTag
{
	RowTag tag;
	struct
	{
		Receipt receipt;
		int64	secret;
		int32	attempt;
	};
} DeliveryTag;

StaticAssertDecl(sizeof(DeliveryTag) == sizeof(RowTag), "a delivery must fit a tag");

static void
delivery_columns(const RowTag *tag, int64 offset, Datum *columns)
{
	DeliveryTag delivery = {*tag};
	text	   *string = palloc(VARHDRSZ + RECEIPT_LENGTH);

	delivery.receipt.offset = offset;
	SET_VARSIZE(string, VARHDRSZ + RECEIPT_LENGTH);
	receipt_format(&delivery.receipt, delivery.secret, VARDATA(string));
	columns[0] = Int32GetDatum(delivery.attempt);
	columns[1] = PointerGetDatum(string);
}

static void
put_delivery(PollCall *call, LaneScan *scan, const Record *record, int attempt, int64 gap)
{
	LanePosition *position = &scan->position;
	DeliveryTag	  delivery = {0};

	delivery.receipt.group_id = scan->group->id;
	delivery.receipt.member_id = call->member_id;
	delivery.receipt.lease = position->lease;
	delivery.receipt.partition = (uint16) position->partition;
	delivery.receipt.lane = (uint8) position->lane;
	delivery.receipt.attempt = (uint8) Min(attempt, PG_UINT8_MAX);
	delivery.receipt.gap = (uint16) Min(gap, PG_UINT16_MAX);
	delivery.secret = scan->group->secret;
	delivery.attempt = attempt;
	result_take(&call->result, scan->reader, record, &delivery.tag);
	call->room--;
}

/* A record that kills its worker is never nacked, so silence must count too. */
static bool
has_used_up_attempts(const LaneScan *scan)
{
	return scan->group->config.dead_letter_topic != NULL &&
		   scan->position.attempts >= Max(scan->group->config.max_attempts, 2);
}

/* But another record may have been the killer.  The last attempt is made alone. */
static bool
must_go_alone(const LaneScan *scan)
{
	return scan->group->config.dead_letter_topic != NULL && scan->position.retry_at == 0 &&
		   scan->position.attempts >= Max(scan->group->config.max_attempts - 1, 1);
}

/* Moves the position to the first record that is to be delivered. */
static bool
find_first_record(LaneScan *scan, Record *record)
{
	LanePosition *position = &scan->position;

	while (lane_next_record(scan, record))
	{
		position_advance(scan->store, position, record->offset);
		if (position->attempts == 0 ||
			(position->retry_at == 0 && position->suspect_offset != record->offset))
		{
			position->suspect_offset = record->offset;
			position->attempts = record->offset < position->delivered_to;
			position->last_error = NULL;
		}
		if (position->suspect_offset != record->offset || !has_used_up_attempts(scan))
			return true;

		dead_letter_send(scan->topic, scan->group, position->partition, record, position->attempts,
						 position->last_error != NULL ? position->last_error
													  : "never acknowledged");
		position_advance(scan->store, position, record->offset + 1);
	}
	return false;
}

/* It leaves served_at alone, so that until an ack the same lanes come first again. */
static void
deliver_lane(PollCall *call, LaneScan *scan)
{
	LanePosition *position = &scan->position;
	Record		  record;
	int64		  end;

	if (!find_first_record(scan, &record))
	{
		lane_finish(scan);
		return;
	}
	if (must_go_alone(scan))
	{
		if (call->result.count > 0)
		{
			position_write(scan->store, position);
			return;
		}
		call->room = 1;
	}
	if (position->member_id != call->member_id)
	{
		position_revoke(position);
		position->member_id = call->member_id;
	}

	end = record.offset;
	do
	{
		int attempt = record.offset < position->delivered_to ? 2 : 1;

		if (record.offset == position->suspect_offset)
			attempt = position->attempts += position->attempts < PG_INT32_MAX;
		put_delivery(call, scan, &record, attempt, record.offset - end);
		end = record.offset + 1;
	} while (call->room > 0 && lane_next_record(scan, &record));

	position->delivered_to = Max(position->delivered_to, end);
	position->retry_at = 0;
	position_write(scan->store, position);
}

static LookResult
deliver(PollCall *call, const Topic *topic, ConsumerGroup *group, Snapshot snapshot,
		TimestampTz *look_again_at)
{
	Membership membership = member_check_in(topic, group, call->member_name);
	LaneScan   scan;

	call->member_id = membership.member_id;
	call->changed_member_list |= membership.changed_member_list || lane_change_is_pending(group);
	*look_again_at = Min(*look_again_at, membership.next_due);
	if (lane_change_is_pending(group))
	{
		lane_change_give_back(topic, group, membership.member_list, call->member_id);
		if (!lane_change_if_quiet(topic, group))
			return LOOK_BLOCKED;
		membership.member_list = member_list_read(group);
	}

	lanes_begin(&scan, topic, group, membership.member_list, call->member_id, snapshot, true);
	while (call->room > 0 && lanes_next(&scan))
		deliver_lane(call, &scan);
	lanes_end(&scan);
	scan.blocked |= membership.retry_soon;
	return lanes_outlook(&scan, look_again_at);
}

static LookResult
poll_once(const Topic *topic, Snapshot snapshot, TimestampTz *look_again_at, void *context)
{
	PollCall	  *call = context;
	bool		   created;
	ConsumerGroup *group = group_open_or_create(topic, call->group_name, &created);
	LookResult	   result;

	if (group == NULL)
		return LOOK_BLOCKED;
	result = deliver(call, topic, group, snapshot, look_again_at);

	/* Nobody would see what we have written while we waited. */
	if (group_state_is_uncommitted())
		return LOOK_DONE;
	member_unlock(group, call->member_name);
	group_unlock(topic, group->name, ShareLock);
	return result;
}

PG_FUNCTION_INFO_V1(topics_poll);
Datum
topics_poll(PG_FUNCTION_ARGS)
{
	char	   *topic = required_string(fcinfo, 0, "topic");
	PollCall	call = {.group_name = name_arg(fcinfo, 1, "group_name"),
						.member_name = name_arg(fcinfo, 2, "member"),
						.room = max_records_arg(fcinfo, 3)};
	TimestampTz deadline = deadline_arg(fcinfo, 4, "wait");
	bool		first_to_write = !TransactionIdIsValid(GetTopTransactionIdIfAny());

	prevent_if_read_only("topics.poll()");
	result_begin(&call.result, fcinfo, "poll_bytes");
	call.result.tag_columns = delivery_columns;
	wakeup_wait(topic, deadline, poll_once, &call);
	result_end(&call.result);

	/* If a crash forgets a delivery, its records are only delivered again. */
	if (first_to_write && !call.changed_member_list)
		commit_need_not_wait();
	return 0;
}
