/*
 * dead_letter.h
 *	  Copying a record that a group gives up on to another topic.
 */
#ifndef TOPICS_DEAD_LETTER_H
#define TOPICS_DEAD_LETTER_H

#include "batch/batch.h"
#include "group/position_store.h"

/* Raises an error unless the group's dead-letter topic, if any, can take its records. */
extern void dead_letter_check(const Topic *topic, const ConsumerGroup *group);

/* Raises 2BP01 if a group sends its dead letters to this topic, which is being dropped. */
extern void dead_letter_check_unused(const Topic *topic);

/*
 * Whether the group can send dead letters now.  If not, raises a warning and
 * puts the cause in *error; the record must then stay in its lane.
 */
extern bool dead_letter_is_possible(const ConsumerGroup *group, const LanePosition *position,
									char **error);

/* Takes the locks that dead_letter_send would wait for, or returns false. */
extern bool dead_letter_try_lock(const ConsumerGroup *group);

/*
 * Produces the copy in this transaction, and counts it in the position, which
 * the caller must write.  The reason may be NULL.  It does nothing if the record
 * has been erased since it was read.
 */
extern void dead_letter_send(const Topic *topic, const ConsumerGroup *group, LanePosition *position,
							 const Record *record, int attempts, const char *reason);

/*
 * Makes the record again that this group gave up on, or returns false if the letter
 * is not one of its own.  The record points into the letter.
 */
extern bool dead_letter_unpack(const Topic *topic, const ConsumerGroup *group, const Record *letter,
							   int *partition, Record *record);

/*
 * For an erasure: waits for the transactions that have sent dead letters from the
 * topic, and keeps others from doing so until ours ends.
 */
extern void dead_letter_exclude_senders(const Topic *topic);

/* Whether a dead letter came from that topic, and whether its record had that key. */
extern bool dead_letter_is_from(const Record *letter, const Topic *topic);
extern bool dead_letter_has_key(const Record *letter, Bytes key);

/* How many dead letters the store's group has ever sent. */
extern int64 dead_letter_count(PositionStore *store, const Topic *topic);

#endif
