/*
 * group_status.c
 *	  The rows of topics.groups, topics.members, topics.lag and topics.lanes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "group/lane_scan.h"
#include "group/resize_barrier.h"
#include "read/offset_search.h"
#include "read/record_values.h"
#include "report/status_rows.h"

/* Beyond these, per partition, lag is counted in offsets. */
#define MAX_BATCHES_COUNTED 10000
#define MAX_RECORDS_SORTED	1000000

typedef struct GroupStatus
{
	Status			  status;
	ConsumerGroup	 *group;
	const MemberList *member_list;
	PositionStore	 *store;
	TimestampTz		  now;
} GroupStatus;

typedef struct LaneStatus
{
	LanePosition position;
	bool		 has_record;
	int64		 record_offset; /* the first that is not done */
	int64		 record_timestamp;
} LaneStatus;

typedef struct PartitionStatus
{
	int			partition;
	LaneStatus *lanes;
	LaneStatus *oldest; /* whose record comes first, or NULL */
	int64		committed;
	int64		done_below; /* no lane has done anything from here on */
	int64		unread;		/* below "sorted_to" */
	int64		sorted_to;
	bool		blocked; /* by an undecided row */
} PartitionStatus;

static bool
group_status_begin(GroupStatus *self, FunctionCallInfo fcinfo)
{
	self->group = group_find_by_id(PG_GETARG_INT32(0));
	if (!status_begin(&self->status, fcinfo, self->group != NULL ? self->group->topic_id : 0))
		return false;
	if (!group_allows(self->status.topic, self->group, GetUserId()))
	{
		status_end(&self->status);
		return false;
	}
	self->member_list = member_list_read(self->group);
	self->store = positions_open(self->status.topic, self->group, false);
	self->now = GetCurrentTimestamp();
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

		if (!group_allows(status.topic, self.group, GetUserId()))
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
		status_add(&status,
				   JsonbPGetDatum(options_with_defaults(group_options, self.group->stored_config)));
		status_put_row(&status);
	}
	status_end(&status);
	return 0;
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

		if (i < 0)
			continue;
		partitions[i] = bms_add_member(partitions[i], slot / self.group->lanes);
		lanes[i]++;
	}

	for (int i = 0; i < self.member_list->nmembers; i++)
	{
		Member	   *member = &self.member_list->members[i];
		TimestampTz seen_at =
			self.member_list->external_until ? 0 : heartbeat_read(self.group, member->id);

		status_add_text(status, member->name);
		status_add_ints(status, partitions[i]);
		status_add_if(status, seen_at != 0, TimestampTzGetDatum(seen_at));
		status_add(status, Int32GetDatum(lanes[i]));
		status_add_text(status, has_timed_out(&self, member) ? "timed out"
								: lanes[i] == 0				 ? "idle"
															 : "active");
		status_put_row(status);
	}
	return group_status_end(&self);
}

static void
read_positions(GroupStatus *self, PartitionStatus *found)
{
	for (int lane = 0; lane < self->group->lanes; lane++)
	{
		LanePosition *position = &found->lanes[lane].position;

		position_read(self->store, found->partition, lane, position);
		found->committed = Min(found->committed, position->next_offset);
		found->done_below = Max(found->done_below, position->next_offset);
		for (int i = 0; i < position->done.count; i++)
			found->done_below = Max(found->done_below, position->done.items[i].end);
	}
}

/* Reads until it is past all that is done, and knows the first record of so many lanes. */
static void
sort_records(GroupStatus *self, PartitionStatus *found, int lanes_wanted)
{
	Reader *reader = self->status.reader;
	int		lanes = self->group->lanes;
	Record	record;

	reader_resume(reader, found->partition, found->committed, END_OF_LOG);
	for (int i = 0; i < MAX_RECORDS_SORTED; i++)
	{
		LaneStatus *lane;

		if ((lanes_wanted <= 0 && reader->position >= found->done_below) ||
			!reader_next(reader, &record))
			break;
		lane = &found->lanes[record_lane(&record, lanes)];
		if (!lane_wants(&lane->position, lanes, &record))
			continue;
		found->unread++;
		if (lane->has_record)
			continue;
		lane->has_record = true;
		lane->record_offset = record.offset;
		lane->record_timestamp = record.timestamp;
		lanes_wanted--;
		if (found->oldest == NULL)
			found->oldest = lane;
	}
	found->sorted_to = reader->position;
	found->blocked = TransactionIdIsValid(reader->blocker);
}

static PartitionStatus
examine_partition(GroupStatus *self, int partition, int lanes_wanted)
{
	PartitionStatus found = {.partition = partition, .committed = PG_INT64_MAX};

	found.lanes = palloc0(sizeof(LaneStatus) * self->group->lanes);
	read_positions(self, &found);
	sort_records(self, &found, lanes_wanted);
	return found;
}

/* Kafka clients pass no barrier. */
static Bitmapset *
add_waiting_for(GroupStatus *self, const LaneStatus *lane, Bitmapset *partitions)
{
	const LanePosition *position = &lane->position;
	Reader			   *reader = self->status.reader;

	if (!lane->has_record || member_list_has_external(self->member_list) ||
		lane->record_offset <
			barrier_limit(self->store, reader, position->partition, position->lane))
		return partitions;
	return barrier_waiting_for(self->store, reader, position->partition, position->lane,
							   partitions);
}

static void
add_partition_set(Status *status, const Bitmapset *partitions)
{
	if (partitions != NULL)
		status_add_ints(status, partitions);
	else
		status_add_if(status, false, 0);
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

static void
put_lag(GroupStatus *self, int partition)
{
	Status		   *status = &self->status;
	Reader		   *reader = status->reader;
	int				lanes = self->group->lanes;
	PartitionStatus found =
		examine_partition(self, partition, reader->layout->nresizes > 0 ? lanes : 1);
	Bitmapset *waiting_for = NULL;

	if (found.oldest != NULL || found.sorted_to < found.done_below)
		found.unread += count_records(reader, partition, found.sorted_to, MAX_BATCHES_COUNTED);
	for (int lane = 0; lane < lanes; lane++)
		waiting_for = add_waiting_for(self, &found.lanes[lane], waiting_for);

	status_add(status, Int32GetDatum(partition));
	status_add(status, Int64GetDatum(found.committed));
	status_add(status, Int64GetDatum(found.unread));
	status_add_if(status, found.oldest != NULL,
				  TimestampTzGetDatum(
					  found.oldest ? timestamp_from_millis(found.oldest->record_timestamp) : 0));
	status_add_text(status, partition_members(self, partition));
	add_partition_set(status, waiting_for);
	status_put_row(status);
}

static const char *
lane_state(GroupStatus *self, const PartitionStatus *found, const LaneStatus *lane, Member *owner,
		   bool held)
{
	const LanePosition *position = &lane->position;

	if (self->group->paused)
		return "paused";
	if (TransactionIdIsValid(position->info.busy))
		return "locked";
	if (position->next_offset < self->status.reader->layout->lost_below[position->partition])
		return "out of range";
	if (!lane->has_record)
		return found->blocked ? "blocked by a producer" : "caught up";
	if (position->retry_at > self->now)
		return "waiting to retry";
	if (held)
		return "waiting after a resize";
	if (owner != NULL && has_timed_out(self, owner))
		return "member timed out";
	if (owner != NULL && position->member_id == owner->id &&
		position->delivered_to > lane->record_offset)
		return "in flight";
	return "ready";
}

static void
put_lanes(GroupStatus *self, int partition)
{
	Status		   *status = &self->status;
	PartitionStatus found = examine_partition(self, partition, self->group->lanes);

	for (int i = 0; i < self->group->lanes; i++)
	{
		LaneStatus	 *lane = &found.lanes[i];
		LanePosition *position = &lane->position;
		Member		 *owner = lane_owner(self, partition, i);
		Bitmapset	 *waiting_for = add_waiting_for(self, lane, NULL);

		status_add(status, Int32GetDatum(partition));
		status_add(status, Int32GetDatum(i));
		status_add_text(status, lane_state(self, &found, lane, owner, waiting_for != NULL));
		status_add(status, Int64GetDatum(position->next_offset));
		status_add_if(
			status, lane->has_record,
			Int64GetDatum(position->attempts > 0 ? position->suspect_offset : lane->record_offset));
		status_add_if(status, lane->has_record,
					  TimestampTzGetDatum(timestamp_from_millis(lane->record_timestamp)));
		status_add_text(status, owner != NULL ? owner->name : NULL);
		status_add_transaction(status, position->info.busy);
		status_add(status, Int32GetDatum(position->attempts));
		status_add_text(status, position->last_error);
		status_add_if(status, position->retry_at != 0, TimestampTzGetDatum(position->retry_at));
		add_partition_set(status, waiting_for);
		status_put_row(status);
	}
}

static Datum
for_each_partition(FunctionCallInfo fcinfo, void (*put_rows)(GroupStatus *, int))
{
	GroupStatus self;

	if (!group_status_begin(&self, fcinfo))
		return 0;
	barrier_recheck();
	for (int partition = 0; partition < self.status.reader->layout->width; partition++)
		put_rows(&self, partition);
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
