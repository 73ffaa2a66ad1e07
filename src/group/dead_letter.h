/*
 * dead_letter.h
 *	  Copying a record that a group gives up on to another topic.
 */
#ifndef TOPICS_DEAD_LETTER_H
#define TOPICS_DEAD_LETTER_H

#include "batch/batch.h"
#include "group/group.h"

/* Raises an error unless the group's dead-letter topic, if any, can take its records. */
extern void dead_letter_check(const Topic *topic, const ConsumerGroup *group);

/* Produces the copy in this transaction.  The reason may be NULL. */
extern void dead_letter_send(const Topic *topic, const ConsumerGroup *group, int partition,
							 const Record *record, int attempts, const char *reason);

#endif
