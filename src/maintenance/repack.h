/*
 * repack.h
 *	  Rewriting sealed segments of small batches, and those in the wrong tablespace.
 */
#ifndef TOPICS_REPACK_H
#define TOPICS_REPACK_H

#include "maintenance/segment_state.h"

/* When to seal the active segment, before its limits, so that it can be repacked. */
typedef struct EarlySeal
{
	TimestampTz due_at;			 /* if no more is written; or NEVER */
	int64		due_after_bytes; /* when to ask again otherwise; or NEVER */
} EarlySeal;

extern EarlySeal plan_early_seal(const Task *task, const SegmentStates *states,
								 TimestampTz written_at);

/* Whether repack_topic has something to look at. */
extern bool repack_is_needed(const SegmentStates *states);

/* Returns the time before which a worker should not call it again. */
extern TimestampTz repack_topic(Task *task);

#endif
