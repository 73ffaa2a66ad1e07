/*
 * task.h
 *	  Maintenance as a series of short transactions, any of which may fail.
 *
 * The worker and CALL topics.maintain() both run inside a non-atomic SPI
 * connection, and hold no lock or snapshot between steps.
 */
#ifndef TOPICS_TASK_H
#define TOPICS_TASK_H

#include "meta/topic.h"
#include "store/topic_schedule.h"

#define NO_TOPIC 0

typedef struct Task
{
	int32	   topic_id; /* or NO_TOPIC */
	WorkerKind kind;
	bool	   forced; /* by CALL: be thorough, and a little patient with locks */

	Topic *topic; /* during a step, with AccessShareLock on the topic's table */
	Oid	   relid;
	bool   gone; /* the topic does not exist */

	char	   problem[MAINTENANCE_PROBLEM_BYTES]; /* why work was left undone, if it was */
	ErrorData *error;							   /* if that was a failure, not a wait */
	char	  *topic_name;

	MemoryContext context; /* outlasts the steps */
} Task;

typedef void (*Step)(Task *task, void *arg);

extern Task task_begin(int32 topic_id, Oid relid, WorkerKind kind, bool forced);

/* Returns whether the step ran and committed.  Only a cancellation is raised. */
extern bool task_run(Task *task, Step step, void *arg);

/* Notes why some work must wait.  The first reason stands. */
extern void task_postpone(Task *task, const char *format, ...) pg_attribute_printf(2, 3);

/* Reports task->error, if any, at the given level. */
extern void task_report(const Task *task, int level);

/* For how many milliseconds the task may try for a lock. */
extern int task_patience(const Task *task);

/* Takes the lock that changing a topic needs; NULL, with the task postponed, if it is busy. */
extern Topic *task_lock_topic(Task *task, int patience);

/* The same, but it gives the lock back at once. */
extern bool task_could_lock_topic(Task *task, int patience);

/* When to try again: soon at first, then ever less often. */
extern TimestampTz task_retry_at(const Task *task, TimestampTz late_since, TimestampTz now);

#endif
