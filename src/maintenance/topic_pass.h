/*
 * topic_pass.h
 *	  Doing what is due for one topic, and noting when to come back.
 */
#ifndef TOPICS_TOPIC_PASS_H
#define TOPICS_TOPIC_PASS_H

#include "maintenance/task.h"

/*
 * Does the work of task->kind.  A retention pass that finds work for the
 * compaction worker makes that duty due.  Returns whether the topic changed.
 */
extern bool topic_pass(Task *task);

#endif
