/*
 * group_status.c
 *	  The rows of topics.groups, topics.members, topics.lag and topics.lanes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "group/dead_letter.h"
#include "group/member_store.h"
#include "group/redriven_store.h"
#include "group/resize_barrier.h"
#include "meta/placement.h"
#include "report/backlog.h"
#include "report/status_rows.h"
#include "util/monitor.h"

typedef struct GroupStatus
{
	Status			  status;
	ConsumerGroup	 *group;
	const MemberList *member_list;
	PositionStore	 *store;
	Backlog			  backlog;
	TimestampTz		  now;

	/* If not, the caller is only a monitor, and gets no text that could quote a record. */
	bool may_use;
} GroupStatus;

static bool
group_status_begin(GroupStatus *self, FunctionCallInfo fcinfo)
{
	self->group = group_find_by_id(PG_GETARG_INT32(0));
	if (!status_begin(&self->status, fcinfo, self->group != NULL ? self->group->topic_id : 0))
		return false;
	self->may_use = group_allows(self->status.topic, self->group, GetUserId());
	if (!self->may_use && !user_is_monitor())
	{
		status_end(&self->status);
		return false;
	}
	self->member_list = member_list_read(self->group);
	self->store = positions_open(self->status.topic, self->group, false);
	self->backlog = backlog_begin(self->status.reader, self->store);
	self->now = GetCurrentTimestamp();
	barrier_recheck();
	return true;
}

static Datum
group_status_end(GroupStatus *self)
{
	positions_close(self->store);
	status_end(&self->status);
	return 0;
}

static bool
has_timed_out(GroupStatus *self, Member *member)
{
	return member_deadline(self->group, self->member_list, member, self->now) <= self->now;
}

static Member *
lane_owner(const GroupStatus *self, int partition, int lane)
{
	return member_list_find_by_id(
		self->member_list,
		member_list_owner(self->member_list, partition * self->group->lanes + lane));
}

static Datum
shown_config(const GroupStatus *self)
{
	Datum config = JsonbPGetDatum(
		options_with_defaults(options_of_group(self->group) + 1, self->group->stored_config));

	return self->may_use ? config
						 : DirectFunctionCall2(jsonb_delete, config, CStringGetTextDatum("filter"));
}

PG_FUNCTION_INFO_V1(topics_group_status);
Datum
topics_group_status(PG_FUNCTION_ARGS)
{
	Status	  status;
	ListCell *cell;

	if (!status_begin(&status, fcinfo, PG_GETARG_INT32(0)))
		return 0;
	foreach (cell, group_list(status.topic))
	{
		GroupStatus self = {.group = lfirst(cell), .now = GetCurrentTimestamp()};
		int			members = 0;

		self.may_use = group_allows(status.topic, self.group, GetUserId());
		if (!self.may_use && !user_is_monitor())
			continue;
		self.member_list = member_list_read(self.group);
		for (int i = 0; i < self.member_list->nmembers; i++)
			members += !has_timed_out(&self, &self.member_list->members[i]);

		status_add(&status, Int32GetDatum(self.group->id));
		status_add_text(&status, self.group->name);
		status_add(&status, ObjectIdGetDatum(self.group->owner));
		status_add(&status, Int32GetDatum(self.group->lanes));
		status_add(&status, BoolGetDatum(self.group->paused));
		status_add(&status, Int32GetDatum(members));
		status_add_text(&status, members == 0						? NULL
								 : self.member_list->external_until ? "kafka"
																	: "sql");
		status_add(&status, shown_config(&self));
		status_put_row(&status);
	}
	status_end(&status);
	return 0;
}

PG_FUNCTION_INFO_V1(topics_dead_letter_count);
Datum
topics_dead_letter_count(PG_FUNCTION_ARGS)
{
	GroupStatus self;

	if (!group_status_begin(&self, fcinfo))
		return 0;
	status_add(&self.status, Int64GetDatum(dead_letter_count(self.store, self.status.topic)));
	status_put_row(&self.status);
	return group_status_end(&self);
}

PG_FUNCTION_INFO_V1(topics_member_status);
Datum
topics_member_status(PG_FUNCTION_ARGS)
{
	GroupStatus self;
	Status	   *status = &self.status;
	Bitmapset **partitions;
	int		   *lanes;

	if (!group_status_begin(&self, fcinfo))
		return 0;
	partitions = palloc0(sizeof(Bitmapset *) * self.member_list->nmembers);
	lanes = palloc0(sizeof(int) * self.member_list->nmembers);
	for (int slot = 0; slot < self.member_list->nowners; slot++)
	{
		Member *owner = member_list_find_by_id(self.member_list, self.member_list->owners[slot]);
		int		i = owner != NULL ? (int) (owner - self.member_list->members) : -1;

		if (i < 0 || !layout_owns(&status->topic->layout, slot / self.group->lanes))
			continue;
		partitions[i] = bms_add_member(partitions[i], slot / self.group->lanes);
		lanes[i]++;
	}

	for (int i = 0; i < self.member_list->nmembers; i++)
	{
		Member	   *member = &self.member_list->members[i];
		TimestampTz seen_at = self.member_list->external_until
								  ? 0
								  : member_last_seen(self.group, self.member_list, member);

		status_add_text(status, member->name);
		status_add_ints(status, partitions[i]);
		status_add_time(status, seen_at);
		status_add(status, Int32GetDatum(lanes[i]));
		status_add_text(status, has_timed_out(&self, member) ? "timed out"
								: lanes[i] == 0				 ? "idle"
															 : "active");
		status_put_row(status);
	}
	return group_status_end(&self);
}

/* Kafka's clients do not keep the order across a resize, so nothing holds them. */
static bool
may_wait_after_resize(const GroupStatus *self)
{
	return self->status.reader->layout->nresizes > 0 &&
		   !member_list_has_external(self->member_list);
}

static bool
waits_after_resize(GroupStatus *self, const LaneBacklog *lane)
{
	return lane->first.found && may_wait_after_resize(self) &&
		   lane->first.offset >= barrier_limit(self->store, self->status.reader,
											   lane->position.partition, lane->position.lane);
}

PG_FUNCTION_INFO_V1(topics_waiting_for);
Datum
topics_waiting_for(PG_FUNCTION_ARGS)
{
	GroupStatus self;
	int			partition = PG_GETARG_INT32(1);
	Bitmapset  *partitions = NULL;

	if (!group_status_begin(&self, fcinfo))
		return 0;
	topic_check_partition(self.status.topic, partition, self.status.reader->layout->width);
	backlog_enter(&self.backlog, partition);
	backlog_find_first_records(&self.backlog);
	for (int lane = Max(PG_GETARG_INT32(2), 0);
		 lane <= Min(PG_GETARG_INT32(3), self.group->lanes - 1); lane++)
	{
		if (waits_after_resize(&self, &self.backlog.lanes[lane]))
			partitions =
				barrier_waiting_for(self.store, self.status.reader,
									self.backlog.lanes[lane].position.partition, lane, partitions);
	}
	if (partitions != NULL)
	{
		status_add_ints(&self.status, partitions);
		status_put_row(&self.status);
	}
	return group_status_end(&self);
}

/*
 * How many offsets were removed ahead of a lane.  A Kafka client that has never
 * committed in a partition starts where its own settings say, and misses nothing.
 */
static int64
lost_offsets(const GroupStatus *self, const LanePosition *position)
{
	if (position->unset && self->member_list->external_until != 0)
		return 0;
	return Max(self->status.reader->layout->lost_below[position->partition] - position->next_offset,
			   0);
}

static void
add_write_time(GroupStatus *self, const UnreadRecord *record)
{
	if (record->found)
		status_add_write_time(&self->status, self->backlog.partition, record->offset,
							  record->timestamp);
	else
		status_add_null(&self->status);
}

static char *
partition_members(const GroupStatus *self, int partition)
{
	List		  *seen = NIL;
	StringInfoData names;

	initStringInfo(&names);
	for (int lane = 0; lane < self->group->lanes; lane++)
	{
		Member *owner = lane_owner(self, partition, lane);

		if (owner == NULL || list_member_ptr(seen, owner))
			continue;
		appendStringInfo(&names, "%s%s", seen != NIL ? ", " : "", owner->name);
		seen = lappend(seen, owner);
	}
	return seen != NIL ? names.data : NULL;
}

/* Gives the lanes that have redriven records their second positions, and counts those records. */
static int64
add_redriven(GroupStatus *self, bool counting)
{
	Backlog *backlog = &self->backlog;
	int64	 from = END_OF_LOG;

	for (int i = 0; self->group->generation != 0 && i < self->group->lanes; i++)
	{
		LaneBacklog *lane = &backlog->lanes[i];
		LanePosition position;
		Record		 first;

		position_read_current(self->store, backlog->partition, i, &position);
		if (!position_is_redriven(&position) ||
			!redriven_find(self->group, backlog->partition, i, position.next_offset, &first))
			continue;
		from = Min(from, first.offset);
		lane->first = (UnreadRecord){true, first.offset, first.timestamp};
		position.resets = lane->position.resets;
		position.partition = backlog->partition;
		position.next_offset = lane->position.next_offset;
		lane->position = position;
	}
	return counting && from != END_OF_LOG ? redriven_count(self->group, backlog->partition, from)
										  : 0;
}

static void
put_lag(GroupStatus *self)
{
	Status	*status = &self->status;
	Backlog *backlog = &self->backlog;
	int64	 beyond_end = backlog->lanes[0].position.beyond_end;
	int64	 lost = 0;

	backlog_count(backlog);
	for (int lane = 0; lane < self->group->lanes; lane++)
		lost = Max(lost, lost_offsets(self, &backlog->lanes[lane].position));

	status_add(status, Int32GetDatum(backlog->partition));
	status_add(status, Int64GetDatum(Max(backlog->committed, beyond_end)));
	status_add(status, Int64GetDatum(backlog->unread + add_redriven(self, true)));
	add_write_time(self, &backlog->oldest);
	status_add_text(status, partition_members(self, backlog->partition));
	status_add(status, BoolGetDatum(backlog->unread > 0 && may_wait_after_resize(self)));
	status_add(status, Int64GetDatum(lost));
	status_put_row(status);
}

static const char *
lane_state(GroupStatus *self, const LaneBacklog *lane, Member *owner, bool waits)
{
	const LanePosition *position = &lane->position;

	/* This comes first because an alert depends on it. */
	if (lost_offsets(self, position) > 0 || position->beyond_end != 0)
		return "out of range";
	if (self->group->paused)
		return "paused";
	if (TransactionIdIsValid(position->info.busy))
		return "locked";
	if (!lane->first.found)
		return self->backlog.blocked ? "blocked by a producer" : "caught up";
	if (position->retry_at > self->now)
		return "waiting to retry";
	if (waits)
		return "waiting after a resize";
	if (owner != NULL && has_timed_out(self, owner))
		return "member timed out";
	if (owner != NULL && position->member_id == owner->id &&
		position->delivered_to > lane->first.offset)
		return "in flight";
	return "ready";
}

static void
put_lanes(GroupStatus *self)
{
	Status	*status = &self->status;
	Backlog *backlog = &self->backlog;

	backlog_find_first_records(backlog);
	add_redriven(self, false);
	for (int i = 0; i < self->group->lanes; i++)
	{
		const LaneBacklog  *lane = &backlog->lanes[i];
		const LanePosition *position = &lane->position;
		Member			   *owner = lane_owner(self, backlog->partition, i);
		bool				waits = waits_after_resize(self, lane);

		status_add(status, Int32GetDatum(backlog->partition));
		status_add(status, Int32GetDatum(i));
		status_add_text(status, lane_state(self, lane, owner, waits));
		status_add(status, Int64GetDatum(position->next_offset));
		status_add_if(
			status, lane->first.found,
			Int64GetDatum(position->attempts > 0 ? position->suspect_offset : lane->first.offset));
		add_write_time(self, &lane->first);
		status_add_text(status, owner != NULL ? owner->name : NULL);
		status_add_transaction(status, position->info.busy);
		status_add(status, Int32GetDatum(position->attempts));
		status_add_text(status, self->may_use ? position->last_error : NULL);
		status_add_time(status, position->retry_at);
		status_add(status, BoolGetDatum(waits));
		status_add_time(status, position->served_at);
		status_add(status, Int64GetDatum(position->resets.count));
		status_add(status, Int64GetDatum(position->resets.skipped));
		status_add_time(status, position->resets.last_at);
		status_put_row(status);
	}
}

static Datum
for_each_partition(FunctionCallInfo fcinfo, void (*put_rows)(GroupStatus *))
{
	GroupStatus self;

	if (!group_status_begin(&self, fcinfo))
		return 0;
	for (int partition = 0; partition < self.status.reader->layout->width; partition++)
	{
		if (!layout_owns(self.status.reader->layout, partition))
			continue;
		backlog_enter(&self.backlog, partition);
		put_rows(&self);
	}
	return group_status_end(&self);
}

PG_FUNCTION_INFO_V1(topics_lag_status);
Datum
topics_lag_status(PG_FUNCTION_ARGS)
{
	return for_each_partition(fcinfo, put_lag);
}

PG_FUNCTION_INFO_V1(topics_lane_status);
Datum
topics_lane_status(PG_FUNCTION_ARGS)
{
	return for_each_partition(fcinfo, put_lanes);
}
