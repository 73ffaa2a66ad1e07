/*
 * topic_schedule.h
 *	  When each topic of the current database next needs maintenance.
 *
 * A worker leaves word here of when it is next needed, by time and by bytes
 * written.  Writers and readers only compare.  All of it is a hint: after a
 * restart, everything is due.
 */
#ifndef TOPICS_TOPIC_SCHEDULE_H
#define TOPICS_TOPIC_SCHEDULE_H

#include "store/database_schedule.h"

#define MAINTENANCE_PROBLEM_BYTES 112

/* Maintenance stores a span of writes this long after the first of them. */
#define WRITE_SPAN_LENGTH USECS_PER_MINUTE

/* The OID of its table tells a topic from one that had its id before a DROP EXTENSION. */
typedef struct TopicRef
{
	int32 id;
	Oid	  relid;
} TopicRef;

/* What one kind of worker owes a topic. */
typedef struct Duty
{
	TimestampTz due_at;
	TimestampTz late_since; /* 0 unless work was left undone */
	char		problem[MAINTENANCE_PROBLEM_BYTES];
	bool		failed;		/* the problem is the message of an error */
	TimestampTz rest_until; /* no repacking before then; see maintenance/repack.h */
} Duty;

/* Callers only ever get a copy of this. */
typedef struct TopicSchedule
{
	TimestampTz written_at; /* no write was later; 0 if none is known */
	int64		bytes;		/* written, roughly */
	TimestampTz last_run;
	uint32		requests;		/* a count, to notice those that come during a pass */
	bool		loaded;			/* no restore is still loading the topic */
	bool		needs_vacuum;	/* in the segments that have not settled */
	int64		vacuum_segment; /* and in this one */
	Duty		duties[WORKER_KINDS];

	/* The open span of writes, which ends at written_at; see maintenance/write_times.c. */
	TimestampTz span_first_write; /* 0 if there is none */
	TimestampTz span_due_at;	  /* when to store it, which never counts as late */
	bool		span_complete;	  /* every earlier write is in a stored span */
} TopicSchedule;

/* Maps whatever shared memory this process has yet to map.  This can fail. */
extern void topic_schedule_attach(void);

typedef enum RequestResult
{
	REQUEST_NOTED,	  /* nothing has become due */
	REQUEST_PASS_DUE, /* the caller should wake the retention worker */
	REQUEST_LOST	  /* the topic has no place in the schedule, and there is none free */
} RequestResult;

/*
 * These are for those who use a topic, once they have attached.  They cannot
 * fail, so they may be called while a transaction ends.
 */
extern RequestResult schedule_note_write(TopicRef topic, int64 bytes, TimestampTz now);
extern RequestResult schedule_note_read(TopicRef topic, TimestampTz now);
extern RequestResult schedule_request_pass(TopicRef topic, TimestampTz now);
extern RequestResult schedule_request_vacuum(TopicRef topic, int64 segment_id, TimestampTz now);

/* Whether a write at this time is covered by one that was noted before. */
extern bool schedule_knows_of_write(TopicRef topic, TimestampTz now);

/*
 * The rest is for maintenance.  This gives a topic its place, even if the
 * schedule must grow, and needs a transaction.  A new topic is due at once.
 */
extern void schedule_add_topic(TopicRef topic);

/* Frees the place of a topic that does not exist, unless more requests have come. */
extern void schedule_remove_topic(TopicRef topic, uint32 requests);

/* Returns false, and zeros, if the topic has no place. */
extern bool schedule_read_topic(TopicRef topic, TopicSchedule *copy);

/* Steps through the topics, with the time of one duty.  Start with *position at 0. */
extern bool schedule_next_topic(int64 *position, WorkerKind kind, TopicRef *topic,
								TimestampTz *due_at);

/* What a retention pass has found. */
typedef struct PassOutcome
{
	Duty		duty;
	TimestampTz due_if_written;	 /* an earlier time, in case of writes during the pass */
	TimestampTz write_due_at;	 /* a write from then on asks for a pass */
	int64		due_after_bytes; /* as do this many bytes, unless it is NEVER */
	bool		loaded;
	bool		needs_compaction;
} PassOutcome;

/* "before" is the copy on which the pass based its findings. */
extern void schedule_end_retention_pass(TopicRef topic, const TopicSchedule *before,
										const PassOutcome *outcome, TimestampTz now);

/*
 * Closes the open span of writes if it is due or "early" is set, and returns whether
 * it did.  "before" describes that span.  Follow it with schedule_end_span.
 */
extern bool schedule_close_span(TopicRef topic, bool early, TimestampTz now, TopicSchedule *before);

/* Unless "reopen_from" is 0, a span is open again from that time. */
extern void schedule_end_span(TopicRef topic, bool complete, TimestampTz reopen_from,
							  TimestampTz now);

/* Takes over any request for a vacuum.  Returns false if the topic has no place. */
extern bool schedule_begin_compaction_pass(TopicRef topic, TopicSchedule *before);
extern void schedule_end_compaction_pass(TopicRef topic, const Duty *duty, bool vacuum_left,
										 TimestampTz now);

#endif
