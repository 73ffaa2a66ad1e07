/*
 * restore_hold.h
 *	  Keeping handlers off a database that is only half restored.
 *
 * A dump gives each subscription a hold, with the number of indexes, constraints,
 * triggers and policies that the database had.  A restore makes those last.
 */
#ifndef TOPICS_RESTORE_HOLD_H
#define TOPICS_RESTORE_HOLD_H

#include "group/group.h"

/* For the session that loads a dump.  No hold ends until it has disconnected. */
extern void restore_hold_begin(void);

/* Says what the group's hold waits for, or returns NULL if it has none or the restore is over. */
extern const char *restore_hold_reason(const ConsumerGroup *group);

/* Returns whether the subscription may run, and if so removes its hold. */
extern bool restore_hold_try_release(const ConsumerGroup *group);

/* Removes it in any case. */
extern void restore_hold_release(const ConsumerGroup *group);

#endif
