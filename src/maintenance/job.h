/*
 * job.h
 *	  Maintenance as a series of short transactions, any of which may fail.
 *
 * The worker and CALL topics.maintain() both run inside a non-atomic SPI
 * connection, and hold no lock or snapshot between steps.
 */
#ifndef TOPICS_JOB_H
#define TOPICS_JOB_H

#include "log/upkeep.h"

#define NO_TOPIC 0

typedef struct Job
{
	int32	   topic_id; /* or NO_TOPIC */
	WorkerKind kind;
	bool	   forced; /* by CALL: be thorough, and a little patient with locks */

	Topic *topic; /* during a step, with AccessShareLock on its handle */
	Oid	   handle;
	bool   gone; /* the topic does not exist */

	char	   problem[UPKEEP_PROBLEM_BYTES]; /* why work was left undone, if it was */
	ErrorData *error;						  /* if that was a failure, not a wait */
	char	  *topic_name;

	MemoryContext context; /* outlasts the steps */
} Job;

typedef void (*Step)(Job *job, void *arg);

extern Job job_begin(int32 topic_id, Oid handle, WorkerKind kind, bool forced);

/* Returns whether the step ran and committed.  Only a cancellation is raised. */
extern bool job_run(Job *job, Step step, void *arg);

/* Notes why some work must wait.  The first reason stands. */
extern void job_postpone(Job *job, const char *format, ...) pg_attribute_printf(2, 3);

/* Reports job->error, if any, at the given level. */
extern void job_report(const Job *job, int level);

/* Tries for a lock without ever queueing, for about as many milliseconds. */
extern bool lock_without_queueing(Oid relid, LOCKMODE mode, int patience);
extern int	job_patience(const Job *job);

/* Takes the lock that changing a topic needs; NULL, with the job postponed, if it is busy. */
extern Topic *job_lock_topic(Job *job, int patience);

/* When to try again: soon at first, then ever less often. */
extern TimestampTz job_retry_at(const Job *job, TimestampTz late_since, TimestampTz now);

#endif
