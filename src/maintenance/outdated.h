/*
 * outdated.h
 *	  Rewriting the segments that hold erased records, or do not match index_keys.
 */
#ifndef TOPICS_OUTDATED_H
#define TOPICS_OUTDATED_H

#include "maintenance/segment_state.h"

/* When that is next worth its cost; NEVER if there is nothing to do. */
extern TimestampTz outdated_due_at(const SegmentStates *states);

/* Does nothing unless that time has come, or the task is forced. */
extern void rewrite_outdated(Task *task);

#endif
