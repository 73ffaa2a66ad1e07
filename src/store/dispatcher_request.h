/*
 * dispatcher_request.h
 *	  Starting and waking a database's dispatcher, which sees to its subscriptions
 *	  and scheduled records (see pipeline/README.md).
 *
 * It lies here because every commit to a topic must reach it.
 */
#ifndef TOPICS_DISPATCHER_REQUEST_H
#define TOPICS_DISPATCHER_REQUEST_H

#include "datatype/timestamp.h"
#include "storage/dsm.h"
#include "storage/latch.h"
#include "storage/spin.h"

#define WATCHED_WORDS 16

/* A database's.  All zeros, as after a restart, has its next use start a dispatcher. */
typedef struct DispatcherState
{
	slock_t		mutex;
	Latch	   *latch;		 /* while it runs */
	TimestampTz start_at;	 /* while it does not: when it is needed again */
	TimestampTz start_after; /* attempts to start it are spaced out */
	bool		refused;	 /* the last one found no free worker slot */

	TimestampTz deliver_at;	 /* when a scheduled record may be due */
	bool		reload;		 /* subscriptions have changed */
	TimestampTz prepared_at; /* of the last prepared transaction that asked for either */

	/* Only the dispatcher and its runners change these, and others read them without the mutex. */
	dsm_handle pool;
	Latch	  *listener;			   /* whom a commit wakes; NULL while all runners are busy */
	uint64	   watched[WATCHED_WORDS]; /* a bit for each wake-up channel that has a subscription */
} DispatcherState;

/* Has scheduled records delivered at that time, if this transaction commits. */
extern void dispatcher_request_at_commit(TimestampTz time);

/* Has the list of subscriptions read again, if this transaction commits. */
extern void dispatcher_reload_at_commit(void);

extern void dispatcher_end_transaction(bool aborted, bool prepared);

/* The rest cannot fail, once database_schedule_attach has been called. */

/* Wakes or starts it.  Returns false if there can be none just now. */
extern bool dispatcher_wake(Oid database);

/* Starts it if it does not run and is needed by now.  Returns whether it tried. */
extern bool dispatcher_start_if_due(Oid database);

/* Call it after raising the channel's count. */
extern void dispatcher_note_commit(int channel);

#endif
