/*
 * roll.h
 *	  Sealing the active segment and starting the next.
 *
 * The caller holds at least ShareUpdateExclusiveLock on the topic's table.
 */
#ifndef TOPICS_ROLL_H
#define TOPICS_ROLL_H

#include "meta/topic.h"

/* Rolls when this transaction commits, unless the active segment is empty. */
extern void roll_at_commit(const Topic *topic);

/*
 * Rolls now, keeping writers out until the transaction ends.  The new segment
 * takes "partitions" partitions.  Returns the next offset of each partition,
 * for Max(layout.width, partitions) of them.
 */
extern int64 *roll_now(const Topic *topic, int partitions);

/* The same, leaving a gap in each partition that ends below its element of "at_least". */
extern int64 *roll_up_to(const Topic *topic, int partitions, const int64 *at_least);

/* Makes the first segment of a topic that is being created. */
extern void roll_first_segment(int32 topic_id, int partitions, const TopicConfig *config);

extern void roll_pre_commit(void);
extern void roll_end_subtransaction(bool commit);
extern void roll_end_transaction(void);

#endif
