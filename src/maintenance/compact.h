/*
 * compact.h
 *	  Compaction: keeping only the latest record of each key.
 *
 * The oldest segments are "clean": they have been compacted against each other.
 * A round first works out which records the later, "dirty" ones supersede.  It
 * then replaces segments from the oldest on, one transaction for each new one.
 * In that order a tombstone never goes before the values that it hides,
 * wherever the round is cut off.
 */
#ifndef TOPICS_COMPACT_H
#define TOPICS_COMPACT_H

#include "maintenance/segment_state.h"

/* When compacting the topic is next worth its cost; NEVER if not until it grows. */
extern TimestampTz compaction_due_at(const SegmentStates *states, bool forced);

/* Does nothing unless that time has come. */
extern void compact_topic(Task *task);

#endif
