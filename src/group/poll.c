/*
 * poll.c
 *	  Delivering records to a member, at least once.
 *
 * Each lane counts attempts for one record, its suspect: the one that was
 * nacked since the last delivery, or else the first that is not done.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/args.h"
#include "group/cache.h"
#include "group/dead_letter.h"
#include "group/lanes.h"
#include "group/members.h"
#include "group/receipt.h"
#include "group/relay.h"
#include "log/commit.h"
#include "log/sink.h"

typedef struct PollCall
{
	char	  *group_name;
	char	  *member_name;
	int32	   member_id;
	int		   room; /* for more records */
	bool	   changed_roster;
	RecordSink sink;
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
put_delivery(PollCall *call, LaneWalk *walk, const Record *record, int attempt, int64 gap)
{
	Cursor	   *cursor = &walk->cursor;
	DeliveryTag delivery = {0};

	delivery.receipt.group_id = walk->group->id;
	delivery.receipt.member_id = call->member_id;
	delivery.receipt.lease = cursor->lease;
	delivery.receipt.partition = (uint16) cursor->partition;
	delivery.receipt.lane = (uint8) cursor->lane;
	delivery.receipt.attempt = (uint8) Min(attempt, PG_UINT8_MAX);
	delivery.receipt.gap = (uint16) Min(gap, PG_UINT16_MAX);
	delivery.secret = walk->group->secret;
	delivery.attempt = attempt;
	sink_take(&call->sink, walk->reader, record, &delivery.tag);
	call->room--;
}

/* A record that kills its worker is never nacked, so silence must count too. */
static bool
has_used_up_attempts(const LaneWalk *walk)
{
	return walk->group->config.dead_letter_topic != NULL &&
		   walk->cursor.attempts >= Max(walk->group->config.max_attempts, 2);
}

/* But another record may have been the killer.  The last attempt is made alone. */
static bool
must_go_alone(const LaneWalk *walk)
{
	return walk->group->config.dead_letter_topic != NULL && walk->cursor.retry_at == 0 &&
		   walk->cursor.attempts >= Max(walk->group->config.max_attempts - 1, 1);
}

/* Moves the cursor to the first record that is to be delivered. */
static bool
find_first_record(LaneWalk *walk, Record *record)
{
	Cursor *cursor = &walk->cursor;

	while (lane_next_record(walk, record))
	{
		cursor_advance(walk->store, cursor, record->offset);
		if (cursor->attempts == 0 ||
			(cursor->retry_at == 0 && cursor->suspect_offset != record->offset))
		{
			cursor->suspect_offset = record->offset;
			cursor->attempts = record->offset < cursor->delivered_to;
			cursor->last_error = NULL;
		}
		if (cursor->suspect_offset != record->offset || !has_used_up_attempts(walk))
			return true;

		dead_letter_send(walk->topic, walk->group, cursor->partition, record, cursor->attempts,
						 cursor->last_error != NULL ? cursor->last_error : "never acknowledged");
		cursor_advance(walk->store, cursor, record->offset + 1);
	}
	return false;
}

/* It leaves served_at alone, so that until an ack the same lanes come first again. */
static void
deliver_lane(PollCall *call, LaneWalk *walk)
{
	Cursor *cursor = &walk->cursor;
	Record	record;
	int64	end;

	if (!find_first_record(walk, &record))
	{
		lane_finish(walk);
		return;
	}
	if (must_go_alone(walk))
	{
		if (call->sink.count > 0)
		{
			cursor_write(walk->store, cursor);
			return;
		}
		call->room = 1;
	}
	if (cursor->member_id != call->member_id)
	{
		cursor_revoke(cursor);
		cursor->member_id = call->member_id;
	}

	end = record.offset;
	do
	{
		int attempt = record.offset < cursor->delivered_to ? 2 : 1;

		if (record.offset == cursor->suspect_offset)
			attempt = cursor->attempts += cursor->attempts < PG_INT32_MAX;
		put_delivery(call, walk, &record, attempt, record.offset - end);
		end = record.offset + 1;
	} while (call->room > 0 && lane_next_record(walk, &record));

	cursor->delivered_to = Max(cursor->delivered_to, end);
	cursor->retry_at = 0;
	cursor_write(walk->store, cursor);
}

static LookResult
deliver(PollCall *call, const Topic *topic, ConsumerGroup *group, Snapshot snapshot,
		TimestampTz *look_again_at)
{
	Membership membership = member_check_in(topic, group, call->member_name);
	LaneWalk   walk;

	call->member_id = membership.member_id;
	call->changed_roster |= membership.changed_roster || relay_is_pending(group);
	*look_again_at = Min(*look_again_at, membership.next_due);
	if (relay_is_pending(group))
	{
		relay_give_back(topic, group, membership.roster, call->member_id);
		if (!relay_if_quiet(topic, group))
			return LOOK_BLOCKED;
		membership.roster = roster_read(group);
	}

	lanes_begin(&walk, topic, group, membership.roster, call->member_id, snapshot, true);
	while (call->room > 0 && lanes_next(&walk))
		deliver_lane(call, &walk);
	lanes_end(&walk);
	walk.blocked |= membership.retry_soon;
	return lanes_outlook(&walk, look_again_at);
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
	sink_begin(&call.sink, fcinfo, "poll_bytes");
	call.sink.tag_columns = delivery_columns;
	wakeup_wait(topic, deadline, poll_once, &call);
	sink_end(&call.sink);

	/* If a crash forgets a delivery, its records are only delivered again. */
	if (first_to_write && !call.changed_roster)
		commit_need_not_wait();
	return 0;
}
