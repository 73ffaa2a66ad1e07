/*
 * vacuum.h
 *	  Keeping the catalog small and the segments free of aborted rows.
 */
#ifndef TOPICS_VACUUM_H
#define TOPICS_VACUUM_H

#include "maintenance/task.h"

/* Vacuums the topic's segments that have not settled, and the given one. */
extern void vacuum_segments(Task *task, int64 segment_id);

typedef struct Trim
{
	TransactionId horizon;	  /* of the last trim; nothing is done until it moves */
	int64		  rows;		  /* that were looked at and kept */
	bool		  unfinished; /* a later trim would free more */
} Trim;

/* Deletes old versions in every versioned table, then vacuums the catalog. */
extern void trim_catalog(Task *task, Trim *trim);

#endif
