/*
 * turn.c
 *	  A subscription's turn: one transaction that hands one batch to its handler.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "group/change_lanes.h"
#include "group/group_config.h"
#include "pipeline/failure.h"
#include "pipeline/record_array.h"
#include "pipeline/sandbox.h"
#include "pipeline/subscription.h"
#include "pipeline/turn_transaction.h"
#include "util/transact.h"

/* A batch ends once it has this much, whatever max_records is. */
#define MAX_BATCH_BYTES (16 * 1024 * 1024)

/* A single record's transaction is tried again at once after so many conflicts, uncounted. */
#define FREE_CONFLICTS 3

#define NO_BLAME (-1)

/* The batch that a turn hands to the handler. */
typedef struct Handout
{
	Turn		  *turn;
	Topic		  *topic;
	ConsumerGroup *group;
	Handler		   handler;
	RecordArray	  *records;
	int			   limit;
	bool		   closed;	   /* it takes no more records */
	bool		   start_over; /* at another isolation level */

	/* If an error came now: how many records to try next, of which 0 blames the first. */
	int narrow_to;
} Handout;

/* Each of a subscription's "workers" is a lock, so the limit holds for procedures too. */
static bool
take_seat(const ConsumerGroup *group)
{
	for (int seat = 0; seat < group->config.workers; seat++)
	{
		if (object_lock(LOCK_SUBSCRIPTION, group->id, seat, ExclusiveLock, false))
			return true;
	}
	return false;
}

bool
turn_is_running(const ConsumerGroup *group)
{
	for (int seat = 0; seat < group->config.workers; seat++)
	{
		if (!object_lock(LOCK_SUBSCRIPTION, group->id, seat, ShareLock, false))
			return true;
		object_unlock(LOCK_SUBSCRIPTION, group->id, seat, ShareLock);
	}
	return false;
}

static void
add_record(Handout *handout, const LaneScan *scan, const Record *record, bool first_of_lane)
{
	Taken *taken = &handout->turn->taken;

	if (first_of_lane)
		taken->lanes[taken->nlanes++] =
			(TakenLane){scan->position.partition, scan->position.lane, record->offset};
	taken->lanes[taken->nlanes - 1].end_offset = record->offset + 1;

	/* Bytes that are not text fail here. */
	handout->narrow_to = taken->count;
	record_array_add(handout->records, scan->reader->partition, record);
	handout->narrow_to = NO_BLAME;

	taken->count++;
	handout->closed =
		taken->count >= handout->limit || handout->records->bytes.len >= MAX_BATCH_BYTES;
}

/* It has failed before, or it was in a batch whose worker never came back. */
static bool
must_go_alone(const LanePosition *position, int64 offset)
{
	return (position->attempts > 0 && offset == position->suspect_offset) ||
		   offset < position->delivered_to;
}

/* Returns the offset up to which the lane is done if the handler succeeds. */
static int64
take_from_lane(Handout *handout, LaneScan *scan, bool passed_over)
{
	LanePosition *position = &scan->position;
	Turn		 *turn = handout->turn;
	int			  before = turn->taken.count;
	Record		  record;

	while (!handout->closed && lane_next_record(scan, &record))
	{
		bool alone = must_go_alone(position, record.offset);

		if (position->delays.count > 0 && position_wait_if_delayed(position, record.offset))
		{
			turn->ready_at = Min(turn->ready_at, position->retry_at);
			return record.offset;
		}
		if (passed_over || (alone && turn->taken.count > 0))
		{
			handout->closed = true;
			return turn->taken.count > before ? record.offset : position->next_offset;
		}
		add_record(handout, scan, &record, turn->taken.count == before);
		handout->closed |= alone;
	}
	return scan->reader->position;
}

/*
 * Side by side, a turn leaves the other workers their share of the lanes.  Nor does
 * it hold, while the handler runs, a lane in which it only passed over others' records.
 */
static void
take_records(Handout *handout, LaneScan *scan)
{
	Turn *turn = handout->turn;
	int	  workers = (int) handout->group->config.workers;
	int	  lanes = scan->topic->layout.width * handout->group->lanes;
	int	  share = Min(Max(lanes / workers, 1), MAX_LANES_PER_TURN);
	bool  passed_over = false;

	while (!handout->closed && lanes_next(scan))
	{
		int64 found_at = scan->position.next_offset;
		int	  before = turn->taken.count;
		int64 done_to;

		handout->closed = turn->taken.nlanes == share || scan->resumed_at != 0;
		done_to = handout->closed ? found_at : take_from_lane(handout, scan, passed_over);
		if (workers > 1 && turn->taken.count == before && done_to > found_at)
		{
			passed_over = before == 0;
			turn->more |= !passed_over;
			done_to = passed_over ? done_to : found_at;
		}

		/* A member that timed out may still hold receipts for this lane. */
		if (scan->position.member_id != NO_MEMBER)
			position_revoke(&scan->position);
		lane_finish_at(scan, done_to);
	}
	turn->more |= handout->closed;
	turn->blocked = lanes_outlook(scan, &turn->ready_at) == LOOK_BLOCKED;
}

static void
call_function(FmgrInfo *function, Datum argument)
{
	LOCAL_FCINFO(call, 1);

	InitFunctionCallInfoData(*call, function, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){argument, false};
	(void) FunctionCallInvoke(call);
}

static void
call_handler(void *argument)
{
	Handout		 *handout = argument;
	int			  count = handout->turn->taken.count;
	ArrayType	 *records = record_array_finish(handout->records);
	char		 *record = ARR_DATA_PTR(records);
	FmgrInfo	  function;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics handler", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;

	/* Only now do we have the owner's settings, and it is too late for this one. */
	handout->start_over = XactIsoLevel != DefaultXactIsoLevel;
	if (handout->start_over)
	{
		handout->turn->pace.has_isolation = true;
		handout->turn->pace.isolation = DefaultXactIsoLevel;
		return;
	}
	if (handout->turn->before_handler != NULL)
		handout->turn->before_handler(handout->turn, handout->topic, handout->group);
	InvokeFunctionExecuteHook(handout->handler.function);
	fmgr_info_cxt(handout->handler.function, &function, CurTransactionContext);

	caller = MemoryContextSwitchTo(scratch);
	if (handout->handler.takes_array)
	{
		handout->narrow_to = count / 2;
		call_function(&function, PointerGetDatum(records));
	}
	for (int i = 0; i < count && !handout->handler.takes_array; i++)
	{
		CHECK_FOR_INTERRUPTS();
		handout->narrow_to = i;
		call_function(&function, PointerGetDatum(record));
		MemoryContextReset(scratch);
		record += DOUBLEALIGN(VARSIZE(record));
	}
	MemoryContextSwitchTo(caller);

	/* Deferred triggers and the commit can fail too, for any of the records. */
	handout->narrow_to = count / 2;
}

static bool
handle_batch(void *argument)
{
	Handout *handout = argument;
	Turn	*turn = handout->turn;
	LaneScan scan;

	handout->group = turn_open_group(turn, &handout->topic);
	if (handout->group == NULL || handout->group->paused)
		return true;
	turn->obstacle = subscription_obstacle(handout->topic, handout->group, &handout->handler);
	if (turn->obstacle == NULL && turn->in_procedure)
		group_check_may_run_as_owner(handout->group);
	turn->blocked = turn->obstacle == NULL && !take_seat(handout->group);
	if (turn->obstacle != NULL || turn->blocked)
		return true;
	if (lane_change_is_pending(handout->group))
		lane_change_if_quiet(handout->topic, handout->group);

	handout->records = palloc(sizeof(RecordArray));
	record_array_begin(handout->records, handout->topic, handout->handler.record_type,
					   handout->handler.takes_bytes ? BYTEAOID : TEXTOID);
	handout->limit = (int) handout->group->config.max_records;
	if (turn->pace.limit >= handout->limit)
		turn->pace.limit = 0;
	if (turn->pace.limit > 0)
		handout->limit = turn->pace.limit;
	turn->taken.generation = handout->group->generation;

	turn_begin_scan(&scan, handout->topic, handout->group);
	take_records(handout, &scan);
	lanes_end(&scan);
	if (turn->taken.count > 0)
		sandbox_run(handout->group->owner, call_handler, handout);
	return !handout->start_over;
}

void
turn_run(Turn *turn)
{
	Handout	   handout = {.turn = turn, .narrow_to = NO_BLAME};
	ErrorData *error;
	bool	   conflict;

	turn->taken = (Taken){turn->group_id};
	turn->ready_at = DT_NOEND;
	error = turn_transact(turn, handle_batch, &handout);
	sandbox_restore_session_locks();
	if (error == NULL)
	{
		turn->more |= handout.start_over;
		if (turn->taken.count > 0 && !handout.start_over)
		{
			turn->pace.limit *= 2;
			turn->pace.conflicts = 0;
		}
		return;
	}
	if (turn->in_procedure && error_class(error) == ERROR_CLASS_CANCEL)
		ReThrowError(error);

	turn->more = true;
	conflict = error_class(error) == ERROR_CLASS_CONFLICT ||
			   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
	if (handout.narrow_to > 0)
		turn->pace.limit = handout.narrow_to;
	else if (conflict && turn->pace.conflicts < FREE_CONFLICTS)
		turn->pace.conflicts++;
	else
	{
		turn->pace.conflicts = 0;
		turn->error = handout.narrow_to == 0 ? failure_count(turn, error) : error;
	}
	if (turn->error != NULL)
	{
		turn->more = false;
		turn->obstacle = turn->error->message;
	}
}
