/*
 * wakeup.h
 *	  Waking readers when a commit may have given them something to read.
 *
 * Read the counter, then take a snapshot and look, then sleep on that count.
 * Neither COMMIT PREPARED nor a standby's replay moves the counter, so a
 * reader that stopped at an undecided row, or is on a standby, must look
 * again soon.
 */
#ifndef TOPICS_WAKEUP_H
#define TOPICS_WAKEUP_H

#include "datatype/timestamp.h"

#include "meta/topic.h"

/* Topics share a fixed number of channels, and each channel counts its commits. */
extern int	  wakeup_channel(int32 topic_id);
extern uint64 wakeup_count(int32 topic_id);

/* Has the topic's readers woken when this transaction ends, however it does. */
extern void wakeup_at_end(int32 topic_id);
extern void wakeup_end_transaction(void);

typedef enum LookResult
{
	LOOK_NOTHING,
	LOOK_BLOCKED, /* nothing, but that may change without a wake-up */
	LOOK_DONE
} LookResult;

/*
 * It may make *look_again_at earlier.  Unless it is done, what it allocates is
 * freed after the look, and so may be the topics that it has opened.
 */
typedef LookResult (*LookFunction)(const Topic *topic, Snapshot snapshot,
								   TimestampTz *look_again_at, void *context);

/*
 * Calls "look", on the latest snapshot and with the topic open for reading,
 * until it is done or the deadline has passed.  Holds no lock in between.
 * On a standby it gives up when the timeline changes or replay is held up.
 */
extern bool wakeup_wait(const char *topic_name, TimestampTz deadline, LookFunction look,
						void *context);

/*
 * The same for several topics, which are looked at in the order given.  Returns
 * the index of the one at which the look was done, or -1.
 */
extern int wakeup_wait_any(const char *const *topic_names, int ntopics, TimestampTz deadline,
						   LookFunction look, void *context);

/*
 * For an event loop: has our latch set at the next commit to any topic.  Arm,
 * compare the counts, wait on the latch, disarm.
 */
extern void wakeup_arm(void);
extern void wakeup_disarm(void);

#endif
