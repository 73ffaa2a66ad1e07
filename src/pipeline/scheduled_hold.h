/*
 * scheduled_hold.h
 *	  Keeping a mirror from delivering the scheduled records that its source delivers.
 *
 * The hold lasts until the topic takes a record of its own, is given to schedule
 * or unschedule, or the foreign server is dropped.
 */
#ifndef TOPICS_SCHEDULED_HOLD_H
#define TOPICS_SCHEDULED_HOLD_H

#include "meta/topic.h"

/* The caller has shut producers out. */
extern void hold_set(const Topic *topic, const char *server, const int64 *end_offsets);

/* Whether hold_set has been called, and hold_release has not been since. */
extern bool hold_exists(const Topic *topic);

extern bool hold_is_in_force(const Topic *topic, Snapshot snapshot);

extern void hold_release(const Topic *topic);

#endif
