/*
 * cache.h
 *	  What this backend remembers of each group.
 *
 * It remembers only lower bounds, which other backends cannot make wrong:
 * within one generation of a group, positions and heartbeats never move back.
 * So a poll can pass over an idle lane without reading its position.
 */
#ifndef TOPICS_CACHE_H
#define TOPICS_CACHE_H

#include "datatype/timestamp.h"

#include "group/group.h"

typedef struct KnownLane
{
	int64		version;
	int64		next_offset; /* -1 while the lane is beyond the log's end */
	TimestampTz served_at;
	int64		filtered_to; /* the lane wants no record from its position up to here */
	bool		no_redriven; /* it has been found to have no redriven record */
} KnownLane;

typedef struct GroupCache
{
	int32		  group_id;
	int64		  secret; /* ids come again after DROP EXTENSION, but this does not */
	int32		  generation;
	uint64		  rollbacks;
	Oid			  catalog; /* after pg_restore --clean, all the rest can be as it was */
	MemoryContext context;

	int		   nlanes;
	KnownLane *lanes; /* by partition * lanes + lane */

	List *gates;  /* resize_barrier.c: an array for each resize */
	List *queues; /* lane_queues.c: by partition, or NULL */

	/* A dry run works on a copy, and takes the queues from the original as it needs them. */
	bool					 is_copy;
	const struct GroupCache *original; /* NULL if the group does not exist */

	struct MemberList *member_list; /* member_store.c */
	MemoryContext	   member_list_context;
	int				   balanced_for; /* members.c: member_list is balanced for this epoch less 1 */
} GroupCache;

extern void group_cache_init(void);
extern void group_cache_end_transaction(bool commit);
extern void group_cache_abort_subtransaction(void);

/* If this discards a stale cache, pointers into that last as long as the current context. */
extern GroupCache *group_cache(const ConsumerGroup *group);
extern KnownLane  *known_lane(GroupCache *cache, int slot);

/* In the current memory context, for a dry run. */
extern GroupCache *group_cache_copy(const ConsumerGroup *group);

/* A redrive starts a generation, so the first has no redriven records. */
static inline bool
lane_may_have_redriven(GroupCache *cache, int slot)
{
	return cache->generation != 0 && !known_lane(cache, slot)->no_redriven;
}

/* Drops the caches of groups that are gone.  It is cheap, except when their number has doubled. */
extern void group_cache_forget_dropped(bool (*exists)(int32 group_id));

/* Call on writing a group's row, position, member list or heartbeat. */
extern void group_state_changed(void);
extern bool group_state_is_uncommitted(void);

#endif
