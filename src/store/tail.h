/*
 * tail.h
 *	  Each partition's lock, and a cache of where the partition ends.
 */
#ifndef TOPICS_TAIL_H
#define TOPICS_TAIL_H

#include "store/segment_scan.h"
#include "store/shmem.h"

/* Rows between saved watermarks, which bounds the search for the high watermark. */
#define WATERMARK_INTERVAL 32

/* Takes the partition's lock, and fills the slot from the segment's index if need be. */
extern Tail *tail_lock(const Topic *topic, const Segment *segment, OpenSegment open, int partition);
extern void	 tail_advance(Tail *tail, const SegmentRow *row);
extern void	 tail_unlock(Tail *tail);

/* These two take no lock.  The slot may be describing another partition. */
extern Tail *tail_slot(int32 topic_id, int partition);
extern bool	 tail_describes(const Tail *tail, const Segment *segment, int partition);

/* Makes the next writer of each partition look at the index again. */
extern void tail_forget(int32 topic_id, int partitions);

/*
 * The partition has no row at or past this offset, committed or undecided.
 * It normally costs a few nanoseconds.  Take the snapshot first, then call
 * topic_latest, then this: a row that it misses is too new for the snapshot.
 */
extern int64 tail_upper_bound(const Topic *topic, int partition);

static inline bool
tail_reaches(const Topic *topic, int partition, int64 offset)
{
	return offset < tail_upper_bound(topic, partition);
}

#endif
