/*
 * wait.c
 *	  Waiting until a group has something to consume: wait and wait_any.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "group/cache.h"
#include "group/lane_scan.h"
#include "group/manage.h"
#include "store/tail.h"
#include "util/args.h"

#define MAX_WAIT_TOPICS 1000

typedef struct WaitCall
{
	char		 *group_name;
	bool		  found;
	List		 *passed_over; /* the ids of the topics that have records that the filter rejects */
	MemoryContext context;
} WaitCall;

static LookResult
look_for_records(const Topic *topic, Snapshot snapshot, TimestampTz *look_again_at, void *context)
{
	WaitCall	  *call = context;
	bool		   created;
	ConsumerGroup *group = group_open_or_create(topic, call->group_name, &created);
	LaneScan	   scan;
	bool		   passed_over = false;

	if (group == NULL)
		return LOOK_BLOCKED;

	lanes_begin(&scan, topic, group, read_sql_members(topic, group), NO_MEMBER, snapshot, false);
	while (!call->found && lanes_next(&scan))
	{
		call->found = lane_has_work(&scan);
		passed_over |= group->filter != NULL && scan.reader->position > scan.position.next_offset;
	}
	lanes_end(&scan);
	if (passed_over)
	{
		MemoryContext round = MemoryContextSwitchTo(call->context);

		call->passed_over = list_append_unique_int(call->passed_over, topic->id);
		MemoryContextSwitchTo(round);
	}

	/* Nobody else sees the new group until we commit, so we must not sleep. */
	if (created)
		return LOOK_DONE;
	group_unlock(topic, group->name, ShareLock);
	return call->found ? LOOK_DONE : lanes_outlook(&scan, look_again_at);
}

/* Moves each lane up to its first record that passes the filter. */
static LookResult
pass_over_filtered(const Topic *topic, Snapshot snapshot, TimestampTz *look_again_at, void *context)
{
	WaitCall	  *call = context;
	ConsumerGroup *group = group_try_open(topic, call->group_name, ShareLock);
	LaneScan	   scan;
	Record		   record;

	if (group == NULL)
		return LOOK_DONE;
	lanes_begin(&scan, topic, group, read_sql_members(topic, group), NO_MEMBER, snapshot, true);
	while (lanes_next(&scan))
		lane_finish_at(&scan,
					   lane_next_record(&scan, &record) ? record.offset : scan.reader->position);
	lanes_end(&scan);
	return LOOK_DONE;
}

/* Returns the index of the first topic that has work, or -1. */
static int
wait_for_work(WaitCall *call, const char *const *topics, int count, TimestampTz deadline)
{
	int done = wakeup_wait_any(topics, count, deadline, look_for_records, call);

	/*
	 * A worker that consumes only where we have found work would leave its positions
	 * before the rejected records, until retention put them out of range.  Under
	 * REPEATABLE READ we leave that to consume, as moving a position can fail.
	 */
	for (int i = 0; i < count && !XactReadOnly && !IsolationUsesXactSnapshot(); i++)
	{
		Topic *topic = call->passed_over == NIL ? NULL : topic_find(topics[i]);

		if (topic != NULL && list_member_int(call->passed_over, topic->id) &&
			!(call->found && i == done))
			wakeup_wait(topics[i], 0, pass_over_filtered, call);
	}
	return call->found ? done : -1;
}

static WaitCall
begin_call(FunctionCallInfo fcinfo)
{
	return (WaitCall){.group_name = name_arg(fcinfo, 1, "group_name"),
					  .context = CurrentMemoryContext};
}

PG_FUNCTION_INFO_V1(topics_wait);
Datum
topics_wait(PG_FUNCTION_ARGS)
{
	const char *topic = required_string(fcinfo, 0, "topic");
	WaitCall	call = begin_call(fcinfo);

	PG_RETURN_BOOL(wait_for_work(&call, &topic, 1, deadline_arg(fcinfo, 2, "timeout")) >= 0);
}

/* When wait_any last returned the topic in this backend, or 0. */
static TimestampTz *
chosen_at(const Topic *topic)
{
	/* Topics that share a place only share their turns. */
	static TimestampTz times[4 * MAX_WAIT_TOPICS];

	return &times[topic->id % lengthof(times)];
}

/* One of the topics of wait_any, with what decides its turn. */
typedef struct Candidate
{
	const char *name;
	int			index;
	TimestampTz chosen_at;
} Candidate;

static int
compare_turns(const void *a, const void *b)
{
	const Candidate *left = a;
	const Candidate *right = b;

	if (left->chosen_at != right->chosen_at)
		return left->chosen_at < right->chosen_at ? -1 : 1;
	return left->index - right->index;
}

/*
 * When the group last got its turn on the topic.  What this backend has chosen counts
 * even if nothing was consumed.  The positions count too, as a pooler may give each call
 * another backend.  Returns 0 if there is no such group.
 */
static TimestampTz
last_turn(const Topic *topic, const char *group_name)
{
	ConsumerGroup *group = group_find(topic, group_name);
	PositionStore *store;
	TimestampTz	   turn;

	if (group == NULL)
		return 0;
	store = positions_open(topic, group, false);
	store->skips_done_table = true;
	turn = Max(*chosen_at(topic), 1);
	for (int partition = 0; partition < topic->layout.width; partition++)
	{
		int64 tail = tail_upper_bound(topic, partition);

		for (int lane = 0; lane < group->lanes; lane++)
		{
			int			 slot = partition * group->lanes + lane;
			LanePosition position;

			if (known_lane(store->cache, slot)->next_offset != tail)
				position_read(store, partition, lane, &position);
			turn = Max(turn, known_lane(store->cache, slot)->served_at);
		}
	}
	positions_close(store);
	return turn;
}

PG_FUNCTION_INFO_V1(topics_wait_any);
Datum
topics_wait_any(PG_FUNCTION_ARGS)
{
	ArrayType	*array = DatumGetArrayTypeP(required_arg(fcinfo, 0, "topics"));
	WaitCall	 call = begin_call(fcinfo);
	TimestampTz	 deadline = deadline_arg(fcinfo, 2, "timeout");
	int			 count = array_count(PointerGetDatum(array));
	Datum		*elements;
	Candidate	*candidates;
	const char **names;
	int			 found;

	if (count == 0 || count > MAX_WAIT_TOPICS || array_contains_nulls(array))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("topics must be from 1 to %d names, with no null", MAX_WAIT_TOPICS),
						errhint("Pass an array such as ARRAY['orders', 'payments'].")));
	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &count);
	candidates = palloc(sizeof(Candidate) * count);
	names = palloc(sizeof(char *) * count);

	/* Every name is checked, and every group made, before any topic can end the call. */
	for (int i = 0; i < count; i++)
	{
		char  *name = TextDatumGetCString(elements[i]);
		Topic *topic = topic_open(name, TOPIC_READ);
		bool   created = false;

		candidates[i] = (Candidate){name, i, last_turn(topic, call.group_name)};
		if (candidates[i].chosen_at == 0 &&
			group_open_or_create(topic, call.group_name, &created) != NULL && !created)
			group_unlock(topic, call.group_name, ShareLock);

		/* Nobody else sees a new group until we commit, so we must not sleep. */
		if (created)
			deadline = 0;
		else
			UnlockRelationOid(topic->relid, AccessShareLock);
	}
	qsort(candidates, count, sizeof(Candidate), compare_turns);
	for (int i = 0; i < count; i++)
		names[i] = candidates[i].name;

	found = wait_for_work(&call, names, count, deadline);
	if (found < 0)
		PG_RETURN_NULL();
	*chosen_at(topic_get(names[found], GetUserId(), TOPIC_READ)) = GetCurrentTimestamp();
	PG_RETURN_TEXT_P(cstring_to_text(names[found]));
}
