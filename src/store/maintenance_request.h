/*
 * maintenance_request.h
 *	  Asking for the maintenance worker.
 *
 * The worker leaves word in shared memory of when it is next needed, by time
 * and by bytes written.  Writers and readers only compare, and start or wake
 * it when that point has come.  All of this is a hint: after a restart every
 * point has come.
 */
#ifndef TOPICS_MAINTENANCE_REQUEST_H
#define TOPICS_MAINTENANCE_REQUEST_H

#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "storage/latch.h"
#include "storage/spin.h"

#include "meta/topic.h"

#define MAINTENANCE_TOPIC_SLOTS	   8192
#define MAINTENANCE_DATABASE_SLOTS 1024
#define MAINTENANCE_PROBLEM_BYTES  112
#define MAINTENANCE_VERSIONS_DUE   5000 /* at least */

#define NEVER PG_INT64_MAX

/* A database has one worker of each kind at most, so that long jobs delay no short one. */
typedef enum WorkerKind
{
	WORKER_RETENTION,  /* rolls, expires, drops and trims */
	WORKER_COMPACTION, /* compacts and vacuums segments */
	WORKER_KINDS
} WorkerKind;

/* What one kind of worker owes a topic. */
typedef struct Duty
{
	TimestampTz due_at;
	TimestampTz late_since; /* 0 unless work was asked for or left undone */
	char		problem[MAINTENANCE_PROBLEM_BYTES];
} Duty;

/* Topics may compete for a slot; all but the mutex is reset when it changes hands. */
typedef struct TopicSchedule
{
	slock_t		mutex;
	Oid			database;
	Oid			relid;
	int32		topic_id;
	TimestampTz written_at;	  /* no write was later; 0 if none is known */
	int64		bytes;		  /* written, roughly */
	int64		bytes_due;	  /* a write that reaches this asks for the worker */
	TimestampTz write_due_at; /* as does one from this time on */
	TimestampTz claimed_at;
	TimestampTz last_run;
	uint32		requests;
	bool		loaded;			/* no restore is still loading it */
	bool		needs_vacuum;	/* in the segments that have not settled */
	int64		vacuum_segment; /* and in this one */
	Duty		duties[WORKER_KINDS];
} pg_attribute_aligned(64) TopicSchedule;

typedef struct WorkerState
{
	Latch	   *latch; /* while it runs */
	bool		wanted;
	bool		refused; /* the last attempt found no free worker slot */
	TimestampTz start_after;
} WorkerState;

typedef struct DatabaseSchedule
{
	/* Under MaintenanceState.mutex. */
	Oid			database;
	TimestampTz due_at; /* any use of a topic from then on asks for the worker */
	WorkerState workers[WORKER_KINDS];
	TimestampTz complained_at;

	pg_atomic_uint32 versions;	   /* appended since the last trim */
	uint32			 versions_due; /* this many ask for the worker */

	/* The retention worker's own. */
	TimestampTz	  sweep_at; /* 0 until its first look at every topic */
	TimestampTz	  trim_at;
	TimestampTz	  drop_late_since;
	TransactionId trim_horizon;
} DatabaseSchedule;

typedef struct MaintenanceState
{
	slock_t			 mutex;
	int				 running; /* workers, in all databases */
	DatabaseSchedule databases[MAINTENANCE_DATABASE_SLOTS];
	TopicSchedule	 topics[MAINTENANCE_TOPIC_SLOTS];
} MaintenanceState;

extern bool maintenance_enabled;

extern void maintenance_request_init(void);
extern void maintenance_end_transaction(bool aborted);
extern void maintenance_abort_subtransaction(void);

/* For hot paths.  Note a write after inserting its row and before committing. */
extern void maintenance_note_write(const Topic *topic, int bytes);
extern void maintenance_note_read(const Topic *topic);
extern void maintenance_note_version(void);

/* A reader has passed over so many aborted rows in a segment. */
extern void maintenance_note_aborted(const Topic *topic, int64 segment_id, int64 rows);

/* Asks for a look at the topic, even a dropped one, if this transaction commits. */
extern void maintenance_at_commit(int32 topic_id, Oid relid);

/* The rest is for the maintenance module. */
extern DatabaseSchedule *schedule_of_database(Oid database);

/* Returns the topic's slot with its mutex held; NULL if another topic has it and !claim. */
extern TopicSchedule *schedule_lock_topic(int32 topic_id, Oid relid, bool claim);

/* A copy of the slot, all zeros in that case. */
extern TopicSchedule schedule_read_topic(int32 topic_id, Oid relid, bool claim);

/* Wakes or starts a worker.  Returns false if there can be none just now. */
extern bool maintenance_request(Oid database, WorkerKind kind);

#endif
