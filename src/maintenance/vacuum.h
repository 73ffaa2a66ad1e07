/*
 * vacuum.h
 *	  Freeing segments of aborted rows, and the catalog of old ones.
 */
#ifndef TOPICS_VACUUM_H
#define TOPICS_VACUUM_H

#include "maintenance/task.h"

/* Vacuums the topic's segments that have not settled, and the given one. */
extern void vacuum_segments(Task *task, int64 segment_id);

#define VACUUM_SHRINK		 0x1 /* give empty pages back, if nobody is using the table */
#define VACUUM_IF_WORTHWHILE 0x2 /* leave the indexes alone while few pages have dead rows */

/* Call it in a step. */
extern void vacuum_table(Task *task, Oid relid, int options);

#endif
