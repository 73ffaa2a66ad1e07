/*
 * poll.c
 *	  Delivering records to a member, at least once.
 *
 * Each lane counts attempts for one record, its suspect: the one that was
 * nacked since the last delivery, or else the first that is not done.
 *
 * A record that kills its worker is never nacked, so a delivery that gets no
 * answer counts as an attempt too.  But another record may have been the killer,
 * or the answer may be on its way, as when two workers share a member name.  So
 * the last such attempt is made in a poll of its own, and the lane then waits a
 * whole session time-out for the answer before it gives the record up.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "group/cache.h"
#include "group/change_lanes.h"
#include "group/dead_letter.h"
#include "group/fence.h"
#include "group/delivery_guard.h"
#include "group/lane_scan.h"
#include "group/manage.h"
#include "group/members.h"
#include "read/result.h"
#include "util/args.h"
#include "write/xact.h"

typedef struct PollCall
{
	char		*group_name;
	char		*member_name;
	int32		 member_id;
	int32		 lease; /* for the current lane's receipts */
	int			 room;	/* for more records */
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

/* "attempt" leaves out a delivery in which the record came behind a failure. */
static void
put_delivery(PollCall *call, LaneScan *scan, const Record *record, int attempt, int64 gap)
{
	LanePosition *position = &scan->position;
	DeliveryTag	  delivery = {0};

	delivery.receipt.group_id = scan->group->id;
	delivery.receipt.member_id = call->member_id;
	delivery.receipt.lease = call->lease;
	delivery.receipt.partition = (uint16) position->partition;
	delivery.receipt.lane = (uint8) position->lane;
	delivery.receipt.attempt = (uint8) Min(attempt, PG_UINT8_MAX);
	delivery.receipt.gap = (uint16) Min(gap, PG_UINT16_MAX);
	delivery.secret = scan->group->secret;
	delivery.attempt = Max(attempt, record->offset < position->delivered_to ? 2 : 1);
	result_take(&call->result, scan->reader, record, &delivery.tag);
	call->room--;
}

/* Whether a worker has had the chance to handle the record. */
static bool
was_tried(const LanePosition *position, int64 offset)
{
	return offset < position->delivered_to &&
		   (position->untried_from == 0 || offset < position->untried_from);
}

/* One attempt among other records and one alone are the fewest that show who is guilty. */
static int64
unanswered_limit(const ConsumerGroup *group)
{
	return group->config.dead_letter_topic != NULL ? Max(group->config.max_attempts, 2)
												   : PG_INT64_MAX;
}

static void
make_suspect(LanePosition *position, int64 offset)
{
	position->suspect_offset = offset;
	position->attempts = was_tried(position, offset);
	position->last_error = NULL;
	position->last_attempt_at = 0;
}

typedef enum Verdict
{
	VERDICT_DELIVER,
	VERDICT_WAIT,  /* nothing has changed */
	VERDICT_DELAY, /* the position has a new retry_at */
	VERDICT_GIVE_UP,
	VERDICT_NO_RECORD
} Verdict;

/*
 * A heartbeat sets served_at, and so starts the time-out anew.  Behind a pooler it
 * may come from a worker that has restarted since, so there has to be an end.
 */
#define MAX_TIMEOUTS_FOR_LAST_ATTEMPT 20

static TimestampTz
last_attempt_deadline(const LanePosition *position, int64 timeout)
{
	return Min(Max(position->last_attempt_at, position->served_at) + timeout,
			   position->last_attempt_at + MAX_TIMEOUTS_FOR_LAST_ATTEMPT * timeout);
}

/* For a suspect whose last attempt has had no answer. */
static Verdict
judge_silence(const PollCall *call, LaneScan *scan)
{
	LanePosition *position = &scan->position;
	int64		  timeout = scan->group->config.session_timeout;
	TimestampTz	  deadline = last_attempt_deadline(position, timeout);

	if (scan->now < deadline)
	{
		/* If the lane changed hands, an answer would be fenced.  That earns one more attempt. */
		if (position->member_id != call->member_id &&
			position->attempts == unanswered_limit(scan->group))
			return VERDICT_DELIVER;
		scan->ready_at = Min(scan->ready_at, deadline);
		return VERDICT_WAIT;
	}

	/* Trouble with the dead-letter topic must not hold up the other lanes. */
	if (!dead_letter_is_possible(scan->group, position, &position->last_error))
	{
		position->retry_at = scan->now + timeout;
		return VERDICT_DELAY;
	}
	if (!dead_letter_try_lock(scan->group))
	{
		scan->blocked = true;
		return VERDICT_WAIT;
	}

	/* An error that came with such a delay is not why the record failed. */
	if (position->last_error == NULL || position->retry_at != 0)
		position->last_error = "never acknowledged";
	return VERDICT_GIVE_UP;
}

/* For the lane's first record that is not done. */
static Verdict
judge_record(const PollCall *call, LaneScan *scan, int64 offset)
{
	LanePosition *position = &scan->position;

	if (position_wait_if_delayed(position, offset))
		return VERDICT_DELAY;
	if (position->attempts == 0 || (position->retry_at == 0 && position->suspect_offset != offset))
		make_suspect(position, offset);
	if (position->suspect_offset == offset && position->last_attempt_at != 0 &&
		position->attempts >= unanswered_limit(scan->group))
		return judge_silence(call, scan);
	return VERDICT_DELIVER;
}

/* Moves the position to the first record that is neither done nor given up. */
static Verdict
find_first_record(const PollCall *call, LaneScan *scan, Record *record)
{
	LanePosition *position = &scan->position;

	while (lane_next_record(scan, record))
	{
		Verdict verdict;

		position_advance(scan->store, position, record->offset);
		verdict = judge_record(call, scan, record->offset);
		if (verdict != VERDICT_GIVE_UP)
			return verdict;
		dead_letter_send(scan->topic, scan->group, position, record, position->attempts,
						 position->last_error);
		position_advance(scan->store, position, record->offset + 1);
	}
	return VERDICT_NO_RECORD;
}

static bool
next_undelayed_record(LaneScan *scan, Record *record)
{
	const Delays *delays = &scan->position.delays;

	return lane_next_record(scan, record) &&
		   (delays->count == 0 || delays_find(delays, record->offset) == NULL);
}

/* Delivers "record" and those after it.  The first receipt covers the offsets from "end" on. */
static void
deliver_records(PollCall *call, LaneScan *scan, Record *record, int64 end)
{
	LanePosition *position = &scan->position;

	if (position->member_id != call->member_id)
	{
		position_revoke(position);
		position->member_id = call->member_id;
	}
	call->lease = receipt_lease(scan->group, position);
	do
	{
		int attempt = was_tried(position, record->offset) ? 2 : 1;

		if (record->offset == position->suspect_offset)
			attempt = position->attempts += position->attempts < PG_INT32_MAX;
		put_delivery(call, scan, record, attempt, record->offset - end);
		end = record->offset + 1;
	} while (call->room > 0 && next_undelayed_record(scan, record));

	position->delivered_to = Max(position->delivered_to, end);
	if (end == position->delivered_to)
		position->untried_from = 0;
	else if (position->untried_from != 0)
		position->untried_from = Max(position->untried_from, end);
	position->retry_at = 0;
}

/* It leaves served_at alone, so that until an ack the same lanes come first again. */
static void
deliver_lane(PollCall *call, LaneScan *scan)
{
	LanePosition *position = &scan->position;
	int64		  found_at = position->next_offset;
	Record		  record;
	Verdict		  verdict = find_first_record(call, scan, &record);
	bool		  is_last_attempt =
		position->retry_at == 0 && position->attempts >= unanswered_limit(scan->group) - 1;

	if (verdict == VERDICT_NO_RECORD)
	{
		lane_finish(scan);
		return;
	}

	/* A poll that has written cannot sleep, so a lane that only waits must not be written. */
	if (verdict == VERDICT_WAIT && position->next_offset == found_at)
	{
		position_unlock(scan->store, position);
		return;
	}

	if (verdict == VERDICT_DELIVER && !(is_last_attempt && call->result.count > 0))
	{
		if (is_last_attempt)
			call->room = 1;
		position->last_attempt_at = is_last_attempt ? scan->now : 0;
		deliver_records(call, scan, &record, record.offset);
	}
	position_write(scan->store, position);
}

/* For a lane that made way for others after this poll had delivered some of its records. */
static void
deliver_more(PollCall *call, LaneScan *scan)
{
	Record record;

	if (!next_undelayed_record(scan, &record))
	{
		position_unlock(scan->store, &scan->position);
		return;
	}
	deliver_records(call, scan, &record, scan->resumed_at);
	position_write(scan->store, &scan->position);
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
	{
		if (scan.resumed_at > scan.position.next_offset)
			deliver_more(call, &scan);
		else
			deliver_lane(call, &scan);
	}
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
	guard_delivery(fcinfo, DELIVERY_POLL, 0);
	result_begin(&call.result, fcinfo, "poll_bytes");
	call.result.tag_columns = delivery_columns;
	wakeup_wait(topic, deadline, poll_once, &call);
	guard_delivery(fcinfo, DELIVERY_POLL, call.result.count);
	result_end(&call.result);

	/* If a crash forgets a delivery, its records are only delivered again. */
	if (first_to_write && !call.changed_member_list)
		commit_need_not_wait();
	return 0;
}
