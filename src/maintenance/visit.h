/*
 * visit.h
 *	  Doing what is due for one topic, and noting when to come back.
 */
#ifndef TOPICS_VISIT_H
#define TOPICS_VISIT_H

#include "maintenance/job.h"

/*
 * Does the work of job->kind.  A retention visit that finds work for the
 * compaction worker makes that duty due.  Returns whether the topic changed.
 */
extern bool visit_topic(Job *job);

#endif
