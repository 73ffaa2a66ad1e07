/*
 * merge.h
 *	  Replacing segments by one that holds their surviving records.
 */
#ifndef TOPICS_MERGE_H
#define TOPICS_MERGE_H

#include "maintenance/verdict.h"

/* Neighbouring segments that become one. */
typedef struct Merge
{
	const Round *round;
	Verdict		*inputs;
	int			 ninputs;
	bool		 overtaken; /* the topic changed under the round, so nothing was done */
	bool		 done;
} Merge;

/* A Step that takes a Merge.  A lone input that loses no record is only noted as clean. */
extern void merge_segments(Task *task, void *arg);

#endif
