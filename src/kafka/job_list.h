/*
 * job_list.h
 *	  The jobs that a worker holds, by sender, and whose turn it is.
 */
#ifndef TOPICS_KAFKA_JOB_LIST_H
#define TOPICS_KAFKA_JOB_LIST_H

#include "lib/ilist.h"
#include "nodes/pg_list.h"

#include "kafka/process/job.h"
#include "kafka/process/tier.h"

/* It exists while it has jobs. */
typedef struct Sender
{
	uint64	   id;
	dlist_node node;
	dlist_head jobs;
	Micros	   cost; /* of its last turn or job, whichever was more */
} Sender;

typedef struct Job
{
	dlist_node	  node;
	Sender		 *sender;
	MemoryContext context; /* holds the job, and all that its handler allocates */
	JobHeader	  header;
	Millis		  retry_at;
	bool		  alone; /* it was in a transaction that failed */
	Outcome		  outcome;
	Micros		  cost;
	Request		  request;
	Bytes		  findings; /* of a JOB_LOOK_UP_PEER */

	/* The request's "item" and "part" as of its last step that committed. */
	int committed_item;
	int committed_part;

	int32 size; /* below the header's while parts are still to come */
	char  content[FLEXIBLE_ARRAY_MEMBER];
} Job;

/* The senders whose first job can run now, in the order of their turns. */
typedef struct DueSenders
{
	List *by_tier[TIER_COUNT];
	bool  alone; /* there is only one, and only its first job may run */
} DueSenders;

/* Takes a job, or the next part of one.  It joins its sender's jobs once it is whole. */
extern void job_add(const JobHeader *header, Bytes part);
extern void job_remove(Job *job);
extern Size jobs_held_bytes(void);

/* The sender's next job, or NULL. */
extern Job *job_after(Job *job);
extern Job *sender_first_job(Sender *sender);

/* Puts the sender behind the others. */
extern void sender_end_turn(Sender *sender, Micros cost);

/* Returns false if none is due, and lowers *next to when one will be. */
extern bool senders_due(DueSenders *due, Millis *next);

#endif
