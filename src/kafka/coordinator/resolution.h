/*
 * resolution.h
 *	  Which topics a consumer-protocol subscription comes to, for the current user.
 */
#ifndef TOPICS_KAFKA_RESOLUTION_H
#define TOPICS_KAFKA_RESOLUTION_H

#include "nodes/pg_list.h"

#include "kafka/coordinator/partition_set.h"
#include "kafka/process/request.h"

typedef struct Resolution
{
	/* The result. */
	List		*topics;	 /* sorted names */
	PartitionSet subscribed; /* the last partition of each */
	bool		 names_a_forbidden_topic;
	const char	*bad_pattern; /* what is wrong with it */
	uint64		 changes;	  /* catalog_changes before the first look */
	Micros		 cost;

	List *names;
	text *pattern;
	List *candidates; /* every topic's name, if there is a pattern */
} Resolution;

/* The pattern may be NULL.  The arguments need not outlast this call. */
extern Resolution *resolution_begin(List *names, const char *pattern);

/* Works in the request's steps.  Returns false if it has to pause. */
extern bool resolution_continue(Resolution *resolution, Request *request);

/* The last partition of each of these topics that the role may see, all in one step. */
extern PartitionSet resolve_names(List *names, Oid role);

#endif
