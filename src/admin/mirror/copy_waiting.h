/*
 * copy_waiting.h
 *	  Copying the records that wait outside the log: scheduled ones and redriven ones.
 */
#ifndef TOPICS_COPY_WAITING_H
#define TOPICS_COPY_WAITING_H

#include "admin/mirror/step.h"
#include "group/group.h"

/* Refuses a topic that has been given scheduled records here.  Call it before anything is copied. */
extern void scheduled_check_unused(const MirrorStep *step, bool is_first_step);

/* For a copy that starts afresh. */
extern void scheduled_clear(const MirrorStep *step);

/* Call it after the log is copied. */
extern void scheduled_copy(const MirrorStep *step);

/* The group is locked, in a new generation, and has none. */
extern void redriven_copy(const MirrorStep *step, const ConsumerGroup *group);

#endif
