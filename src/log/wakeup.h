/*
 * wakeup.h
 *	  Waking readers when a commit may have given them something to read.
 *
 * Read the counter, then take a snapshot and look, then sleep on that count.
 * Neither COMMIT PREPARED nor a standby's replay moves the counter, so a
 * reader that stopped at an undecided row, or is on a standby, must look
 * again soon: wakeup_recheck_delay says when.
 */
#ifndef TOPICS_WAKEUP_H
#define TOPICS_WAKEUP_H

#include "datatype/timestamp.h"

extern uint64 wakeup_count(int32 topic_id);

/* Has the topic's readers woken when this transaction ends, however it does. */
extern void wakeup_at_end(int32 topic_id);
extern void wakeup_end_transaction(void);

/* Microseconds until the next look, for a wait that began at the given time. */
extern int64 wakeup_recheck_delay(TimestampTz waiting_since);

/*
 * Returns when the count has moved on, "until" has come, or it is time to
 * look again.  Hold no locks on the topic meanwhile.
 */
extern void wakeup_sleep(int32 topic_id, uint64 count, bool blocked, TimestampTz waiting_since,
						 TimestampTz until);

/*
 * For an event loop: has our latch set at the next commit to any topic.  Arm,
 * compare the counts, wait on the latch, disarm.
 */
extern void wakeup_arm(void);
extern void wakeup_disarm(void);

#endif
