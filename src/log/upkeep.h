/*
 * upkeep.h
 *	  Asking for the maintenance worker.
 *
 * The worker leaves word in shared memory of when it is next needed, by time
 * and by bytes written.  Writers and readers only compare, and start or wake
 * it when that point has come.  All of this is a hint: after a restart every
 * point has come.
 */
#ifndef TOPICS_UPKEEP_H
#define TOPICS_UPKEEP_H

#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "storage/latch.h"
#include "storage/spin.h"

#include "catalog/topic.h"

#define UPKEEP_TOPIC_SLOTS	  8192
#define UPKEEP_DATABASE_SLOTS 1024
#define UPKEEP_PROBLEM_BYTES  112
#define UPKEEP_VERSIONS_DUE	  5000 /* at least */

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
	char		problem[UPKEEP_PROBLEM_BYTES];
} Duty;

/* Topics may compete for a slot; all but the mutex is reset when it changes hands. */
typedef struct TopicUpkeep
{
	slock_t		mutex;
	Oid			database;
	Oid			handle;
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
} pg_attribute_aligned(64) TopicUpkeep;

typedef struct WorkerState
{
	Latch	   *latch; /* while it runs */
	bool		wanted;
	bool		refused; /* the last attempt found no free worker slot */
	TimestampTz start_after;
} WorkerState;

typedef struct DatabaseUpkeep
{
	/* Under Upkeep.mutex. */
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
} DatabaseUpkeep;

typedef struct Upkeep
{
	slock_t		   mutex;
	int			   running; /* workers, in all databases */
	DatabaseUpkeep databases[UPKEEP_DATABASE_SLOTS];
	TopicUpkeep	   topics[UPKEEP_TOPIC_SLOTS];
} Upkeep;

extern bool maintenance_enabled;

extern void upkeep_init(void);

/* Prepares zeroed shared memory. */
extern void upkeep_init_shared(Upkeep *upkeep);

/* For hot paths.  Note a write after inserting its row and before committing. */
extern void upkeep_note_write(const Topic *topic, int bytes);
extern void upkeep_note_read(const Topic *topic);
extern void upkeep_note_version(void);

/* A reader has passed over so many aborted rows in a segment. */
extern void upkeep_note_aborted(const Topic *topic, int64 segment_id, int64 rows);

/* Asks for a look at the topic, even a dropped one, if this transaction commits. */
extern void upkeep_at_commit(int32 topic_id, Oid handle);

/* The rest is for the maintenance module. */
extern DatabaseUpkeep *upkeep_database(Oid database);

/* Returns the topic's slot with its mutex held; NULL if another topic has it and !claim. */
extern TopicUpkeep *upkeep_lock_topic(int32 topic_id, Oid handle, bool claim);

/* A copy of the slot, all zeros in that case. */
extern TopicUpkeep upkeep_read_topic(int32 topic_id, Oid handle, bool claim);

/* Wakes or starts a worker.  Returns false if there can be none just now. */
extern bool upkeep_request(Oid database, WorkerKind kind);

#endif
