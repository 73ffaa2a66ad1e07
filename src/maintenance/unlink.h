/*
 * unlink.h
 *	  Taking segments out of the log, and dropping them once nobody can see them.
 */
#ifndef TOPICS_UNLINK_H
#define TOPICS_UNLINK_H

#include "maintenance/job.h"

/* The caller follows this with topic_changed. */
extern void unlink_segments(int32 topic_id, const Segment *segments, int count);

/*
 * For a topic that is being dropped: drops as many segments as the lock table
 * can take, and unlinks the rest.
 */
extern void discard_segments(int32 topic_id);

/* Returns whether it dropped any, and postpones the job if some must stay for now. */
extern bool drop_unlinked_segments(Job *job);

#endif
