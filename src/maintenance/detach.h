/*
 * detach.h
 *	  Taking segments out of the log, and dropping them once nobody can see them.
 */
#ifndef TOPICS_DETACH_H
#define TOPICS_DETACH_H

#include "maintenance/task.h"

/* The caller follows this with topic_changed. */
extern void detach_segments(int32 topic_id, const Segment *segments, int count);

/*
 * For a topic that is being dropped: drops as many segments as the lock table
 * can take, and detaches the rest.
 */
extern void discard_segments(int32 topic_id);

/* Returns whether it dropped any, and postpones the task if some must stay for now. */
extern bool drop_detached_segments(Task *task);

#endif
