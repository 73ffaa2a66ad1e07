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

#include "group/member_store.h"

typedef struct KnownLane
{
	int64		version;
	int64		next_offset;
	TimestampTz served_at;
} KnownLane;

typedef struct GroupCache
{
	int32		  group_id;
	int64		  secret; /* tells it from a group of a dropped extension */
	int32		  generation;
	uint64		  rollbacks;
	MemoryContext context;

	int		   nlanes;
	KnownLane *lanes; /* by partition * lanes + lane */

	List *gates; /* resize_barrier.c: an array for each resize */

	MemberList	 *member_list; /* member_store.c */
	MemoryContext member_list_context;
	int			  balanced_for; /* members.c: the epoch, plus 1, that "member list" suits */
} GroupCache;

extern void group_cache_init(void);
extern void group_cache_end_transaction(bool commit);
extern void group_cache_abort_subtransaction(void);

/* Memory that it replaces lasts as long as the current memory context. */
extern GroupCache *group_cache(const ConsumerGroup *group);
extern KnownLane  *known_lane(GroupCache *cache, int slot);

/* Call on writing a group's row, position, member list or heartbeat. */
extern void group_state_changed(void);
extern bool group_state_is_uncommitted(void);

#endif
