/*
 * seek.h
 *	  Putting a group at the earliest record, the latest, or a time.
 */
#ifndef TOPICS_SEEK_H
#define TOPICS_SEEK_H

#include "datatype/timestamp.h"

#include "group/group.h"

#define SEEK_EARLIEST DT_NOBEGIN
#define SEEK_LATEST	  DT_NOEND

/* From 'earliest', 'latest' or a time. */
extern TimestampTz seek_target_arg(FunctionCallInfo fcinfo, int n, const char *name);

/* Gives a new group its positions. */
extern void seek_new_group(const Topic *topic, const ConsumerGroup *group, TimestampTz target);

#endif
