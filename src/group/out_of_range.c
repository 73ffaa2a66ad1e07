/*
 * out_of_range.c
 *	  Applying a group's out_of_range policy to a lane.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "group/out_of_range.h"
#include "read/offset_search.h"
#include "util/errcodes.h"

/* At level ERROR the lane stays where it is.  A WARNING also goes to the server's log. */
static void
report(int level, const ConsumerGroup *group, const Reader *reader, const LanePosition *position,
	   int64 target)
{
	const char *topic = reader->topic->name;
	int			partition = position->partition;
	const char *hint =
		level == ERROR
			? "Move the group with topics.seek(), or set its out_of_range with "
			  "topics.configure_group()."
			: psprintf("The group goes on at offset " INT64_FORMAT ", as its out_of_range says.",
					   target);

	if (position->beyond_end != 0)
		ereport(level,
				(errcode(ERRCODE_TOPICS_OUT_OF_RANGE),
				 errmsg("group \"%s\" was put beyond the end of partition %d of topic \"%s\"",
						group->name, partition, topic),
				 errdetail("Offset " INT64_FORMAT
						   " was committed when the partition ended at " INT64_FORMAT ".",
						   position->beyond_end, position->next_offset),
				 errhint("%s", hint)));
	else
		ereport(level,
				(errcode(ERRCODE_TOPICS_OUT_OF_RANGE),
				 errmsg("records that group \"%s\" has not read were removed from partition %d of "
						"topic \"%s\"",
						group->name, partition, topic),
				 errdetail("The group is at offset " INT64_FORMAT
						   ", and the partition starts at " INT64_FORMAT ".",
						   position->next_offset, reader->layout->start_offsets[partition]),
				 errhint("%s", hint)));
}

/* Removed records cannot be sorted into lanes, so the offsets are dealt out in turn. */
static int64
share_below(int64 offset, int lanes, int lane)
{
	return offset / lanes + (lane < offset % lanes);
}

void
out_of_range_reset(PositionStore *store, Reader *reader, LanePosition *position, bool warn)
{
	const ConsumerGroup *group = store->group;
	int64				 target = reader->layout->start_offsets[position->partition];

	Assert(position_is_out_of_range(position, reader->layout));
	if (group->config.out_of_range == OUT_OF_RANGE_ERROR)
		report(ERROR, group, reader, position, target);
	if (group->config.out_of_range == OUT_OF_RANGE_LATEST)
		target = high_watermark(reader, position->partition);
	if (warn)
		report(WARNING, group, reader, position, target);

	position->resets.count++;
	position->resets.last_at = GetCurrentTimestamp();
	if (target > position->next_offset)
		position->resets.skipped +=
			share_below(target, group->lanes, position->lane) -
			share_below(position->next_offset, group->lanes, position->lane);

	/* Moving back needs no new generation here, as nobody caches a position beyond the end. */
	if (position->beyond_end != 0)
		position_reset(store, position, &(LanePosition){.next_offset = target});
	else
		position_advance(store, position, target);
}
