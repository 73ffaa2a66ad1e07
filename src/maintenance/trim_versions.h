/*
 * trim_versions.h
 *	  Keeping the catalog small, by deleting the versions that newer ones have replaced.
 */
#ifndef TOPICS_TRIM_VERSIONS_H
#define TOPICS_TRIM_VERSIONS_H

#include "maintenance/task.h"

typedef struct Trim
{
	TransactionId horizon;	  /* of the last trim; nothing is done until it moves */
	int64		  rows;		  /* that were looked at and kept */
	bool		  unfinished; /* a later trim would free more */
} Trim;

/* Deletes old versions in every versioned table, then vacuums the catalog. */
extern void trim_catalog(Task *task, Trim *trim);

#endif
