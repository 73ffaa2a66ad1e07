/*
 * limits.h
 *	  The limits in force for a topic, where its settings leave them open.
 */
#ifndef TOPICS_LIMITS_H
#define TOPICS_LIMITS_H

#include "meta/topic.h"

/* A smaller segment is not worth a roll. */
#define SMALLEST_SEGMENT INT64CONST(131072)

/* The settings, or their defaults, which follow from the topic's other settings. */
extern int64 topic_segment_bytes(const Topic *topic);
extern int64 topic_segment_age(const Topic *topic);

/* The topic's retention limits where they apply, else OPTION_UNSET. */
extern int64 topic_retention(const Topic *topic);
extern int64 topic_retention_bytes(const Topic *topic);

/* The setting "repack". */
extern bool topic_repacks(const Topic *topic);

/* NEVER if the time is 0 or the duration unset. */
extern TimestampTz time_after(TimestampTz time, int64 duration);

#endif
