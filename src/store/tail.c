/*
 * tail.c
 *	  Each partition's lock, and a cache of where the partition ends.
 *
 * The lock is an LWLock.  A heavyweight lock is handed to its longest waiter,
 * who must first wake up, so a busy partition would stand idle between writers.
 * Partitions may share a slot, as nobody holds two at once.  Every insert into
 * a partition goes through its slot, so a cached tail is never too low.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"

#include "store/tail.h"

Tail *
tail_slot(int32 topic_id, int partition)
{
	return &shared_state()->tails[(topic_slot_hash(topic_id) + partition) % TAIL_SLOTS];
}

bool
tail_describes(const Tail *tail, const Segment *segment, int partition)
{
	return tail->segment == segment->relid && tail->partition == partition &&
		   tail->database == MyDatabaseId;
}

static void
find_in_index(Tail *tail, const Segment *segment, OpenSegment open, int partition)
{
	SegmentScan scan;
	bool		found;

	segment_scan_begin(&scan, open, NULL);
	segment_scan_seek(&scan, partition, PG_INT64_MAX, BackwardScanDirection);
	found = segment_scan_next(&scan);
	segment_scan_end(&scan);

	pg_atomic_fetch_add_u32(&tail->changes, 1);
	tail->database = MyDatabaseId;
	tail->segment = segment->relid;
	tail->partition = (int16) partition;
	tail->since_watermark = WATERMARK_INTERVAL;
	tail->next_offset = found ? scan.row.last_offset + 1 : segment->start_offsets[partition];
	tail->summary = found ? scan.row.summary : EMPTY_SUMMARY;
	pg_atomic_fetch_add_u32(&tail->changes, 1);
}

Tail *
tail_lock(const Topic *topic, const Segment *segment, OpenSegment open, int partition)
{
	Tail *tail = tail_slot(topic->id, partition);

	Assert(partition >= 0 && partition < segment->partitions);
	Assert(!RecoveryInProgress());

	LWLockAcquire(&tail->lock, LW_EXCLUSIVE);
	if (!tail_describes(tail, segment, partition))
		find_in_index(tail, segment, open, partition);
	return tail;
}

void
tail_advance(Tail *tail, const SegmentRow *row)
{
	Assert(LWLockHeldByMeInMode(&tail->lock, LW_EXCLUSIVE));
	Assert(row->partition == tail->partition && row->last_offset >= tail->next_offset);
	Assert(row->summary.max_timestamp >= tail->summary.max_timestamp);

	pg_atomic_fetch_add_u32(&tail->changes, 1);
	tail->watermark_distance += (uint32) (row->last_offset + 1 - tail->next_offset);
	tail->next_offset = row->last_offset + 1;
	tail->summary = row->summary;
	if (row->saved_watermark != NO_WATERMARK)
	{
		tail->since_watermark = 0;
		tail->watermark_distance = 1;
	}
	else if (tail->since_watermark < WATERMARK_INTERVAL)
		tail->since_watermark++;
	pg_atomic_fetch_add_u32(&tail->changes, 1);
}

void
tail_unlock(Tail *tail)
{
	LWLockRelease(&tail->lock);
}

void
tail_forget(int32 topic_id, int partitions)
{
	for (int partition = 0; partition < partitions; partition++)
	{
		Tail *tail = tail_slot(topic_id, partition);

		LWLockAcquire(&tail->lock, LW_EXCLUSIVE);
		tail->segment = InvalidOid;
		LWLockRelease(&tail->lock);
	}
}

static bool
peek(Tail *tail, const Segment *segment, int partition, int64 *next_offset)
{
	uint32 changes = pg_atomic_read_u32(&tail->changes);
	bool   cached;

	pg_read_barrier();
	cached = OidIsValid(segment->relid) && tail_describes(tail, segment, partition);
	*next_offset = tail->next_offset;
	pg_read_barrier();
	return cached && changes % 2 == 0 && changes == pg_atomic_read_u32(&tail->changes);
}

int64
tail_upper_bound(const Topic *topic, int partition)
{
	Segment	   *active = layout_active_segment(&topic->layout);
	OpenSegment open;
	Tail	   *tail;
	int64		next_offset;

	if (partition >= active->partitions)
		return active->start_offsets[partition];
	if (peek(tail_slot(topic->id, partition), active, partition, &next_offset))
		return next_offset;

	/* Replay does not keep the cache, so a standby never fills it. */
	if (RecoveryInProgress() || !segment_try_open(active, AccessShareLock, &open))
		return PG_INT64_MAX;
	tail = tail_lock(topic, active, open, partition);
	next_offset = tail->next_offset;
	tail_unlock(tail);
	segment_close(open, AccessShareLock);
	return next_offset;
}
