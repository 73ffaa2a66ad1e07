/*
 * vacuum.h
 *	  Freeing segments of aborted rows, and the catalog of old ones.
 */
#ifndef TOPICS_VACUUM_H
#define TOPICS_VACUUM_H

#include "maintenance/task.h"

/* Vacuums the topic's segments that have not settled, and the given one. */
extern void vacuum_segments(Task *task, int64 segment_id);

/* Call it in a step.  With "shrink" it gives empty pages back, if nobody is using the table. */
extern void vacuum_table(Task *task, Oid relid, bool shrink);

#endif
