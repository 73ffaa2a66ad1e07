/*
 * seek.h
 *	  Putting a group at the earliest record, the latest, or a time.
 */
#ifndef TOPICS_SEEK_H
#define TOPICS_SEEK_H

#include "group/group.h"
#include "group/seek_target.h"

/* Gives a new group its positions. */
extern void seek_new_group(const Topic *topic, const ConsumerGroup *group, TimestampTz target);

#endif
