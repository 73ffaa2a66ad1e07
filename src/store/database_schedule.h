/*
 * database_schedule.h
 *	  Each database's maintenance workers: whether they run, and when they are needed.
 *
 * Functions that take no database are about the current one.
 */
#ifndef TOPICS_DATABASE_SCHEDULE_H
#define TOPICS_DATABASE_SCHEDULE_H

#include "datatype/timestamp.h"
#include "postmaster/bgworker.h"

#include "store/dispatcher_request.h"

#define NEVER PG_INT64_MAX

/* The fewest new row versions in the catalog that call for a trim at once. */
#define MIN_VERSIONS_DUE 5000

/* A request that nobody answers is made again after this long. */
#define ASK_AGAIN (2 * USECS_PER_SEC)

/* A database has one worker of each kind at most, so that a long task delays no short one. */
typedef enum WorkerKind
{
	WORKER_RETENTION,  /* rolls, expires, drops and trims */
	WORKER_COMPACTION, /* compacts and vacuums segments */
	WORKER_KINDS
} WorkerKind;

/* The setting pg_topics.maintenance. */
extern bool maintenance_enabled;

/* Whether this process may start workers. */
extern bool schedule_allows_workers(void);

/* Maps the shared memory.  This can fail, which nothing below then can. */
extern void database_schedule_attach(void);

extern DispatcherState *schedule_dispatcher(Oid database);

/* What it takes to start one of the library's functions as a worker of a database. */
extern BackgroundWorker schedule_describe_worker(Oid database, const char *type,
												 const char *function);

/* When a process that is needed finds no free worker slot, those that can be spared leave. */
extern void schedule_note_slot_needed(void);
extern bool schedule_others_need_slot(void);

/* Wakes or starts a worker.  Returns false if there can be none just now. */
extern bool schedule_wake_worker(Oid database, WorkerKind kind);

/* From this time on, any use of a topic should wake the retention worker. */
extern TimestampTz schedule_database_due_at(Oid database);

/* Brings that time forward, without waking or starting a worker now. */
extern void schedule_need_worker_by(TimestampTz time);

/* Whether the last attempt to start the retention worker found no free worker slot. */
extern bool schedule_worker_was_refused(void);

/* Counts those of all databases. */
extern int schedule_running_workers(void);

/* A worker's first call.  Returns false if the database has such a worker already. */
extern bool schedule_register_worker(WorkerKind kind);

typedef enum WorkerOrder
{
	WORKER_WORK,
	WORKER_WAIT,
	WORKER_EXIT /* a request from now on starts a new worker */
} WorkerOrder;

/*
 * Tells an idle worker what to do.  Its next work is due at "due_at".  It is
 * willing to wait until "wait_until", and may be up to "grace" late for that.
 */
extern WorkerOrder schedule_order_for_worker(WorkerKind kind, TimestampTz now, TimestampTz due_at,
											 TimestampTz wait_until, int64 grace);

/*
 * A sweep gives every topic a place in the topic schedule.  It is thorough if
 * requests may have been lost, as they are in a restart.
 */
typedef struct Sweep
{
	bool   thorough;
	uint32 lost_requests;
} Sweep;

/* Notes that a request found no place in the topic schedule, and asks for a sweep. */
extern void schedule_note_lost_request(TimestampTz now);

extern TimestampTz schedule_sweep_due_at(void);
extern Sweep	   schedule_begin_sweep(void);

/* The next sweep is due at "latest", or from "earliest" on if a request is lost. */
extern void schedule_end_sweep(Sweep sweep, TimestampTz earliest, TimestampTz latest);

/* Counts a new row version in the catalog.  Returns whether the worker should hear of it. */
extern bool schedule_count_version(void);

/* The versions counted since the last reset. */
extern uint32 schedule_versions(void);
extern void	  schedule_reset_versions(void);

/* What a retention worker leaves for the next one. */
typedef struct WorkerNotes
{
	TimestampTz	  drop_late_since; /* 0 unless detached segments are waiting */
	TimestampTz	  trim_at;		   /* 0 unless there is something to trim */
	TimestampTz	  timeouts_at;	   /* when to look for Kafka transactions whose time is up */
	TransactionId trim_horizon;	   /* of the last trim */
	uint32		  versions_due;	   /* this many call for a trim at once */
} WorkerNotes;

extern WorkerNotes schedule_read_notes(void);
extern void		   schedule_write_notes(WorkerNotes notes);

#endif
