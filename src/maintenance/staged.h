/*
 * staged.h
 *	  Segments that a move is filling with a partition from another node.
 *
 * A staged segment counts as detached, so it is in no layout and no dump, but it
 * is not dropped.  Each step of its move sets unlinked_at as a sign of life.
 */
#ifndef TOPICS_STAGED_H
#define TOPICS_STAGED_H

#include "maintenance/task.h"

#define ANY_MOVE 0

/* Keeps the move's segments from being abandoned until the transaction ends. */
extern bool staged_lock(int32 topic_id, int32 move, bool wait);

/* Makes them ordinary detached segments.  Needs that lock, or AccessExclusiveLock on the topic. */
extern void staged_abandon(int32 topic_id, int32 move);

/* Does so for all of a topic's moves, which start again if they are still alive. */
extern void staged_abandon_all(int32 topic_id);

/* A step that does so for moves that have fallen silent.  It notes whether any others remain. */
extern void staged_abandon_stale(Task *task, void *some_remain);

#endif
