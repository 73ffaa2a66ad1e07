/*
 * due_cursor.h
 *	  Where to look for a topic's next scheduled record, so that no dead row is read twice.
 *
 * This is a hint in shared memory.  Without it, a scan starts at the beginning.
 */
#ifndef TOPICS_DUE_CURSOR_H
#define TOPICS_DUE_CURSOR_H

#include "meta/topic.h"

#define MAX_PASSED_ROWS 8

/* The order in which a topic's records are delivered. */
typedef struct DueKey
{
	TimestampTz due_at;
	TimestampTz deliver_at;
	int64		sequence;
} DueKey;

#define FIRST_DUE_KEY ((DueKey){DT_NOBEGIN, DT_NOBEGIN, PG_INT64_MIN})

/* A row that the cursor has gone past, and must come back to. */
typedef struct PassedRow
{
	DueKey		  key;
	TransactionId xid;		/* when this has ended; it stands for all its later rows too */
	TimestampTz	  retry_at; /* or at this time, if the row could not be read */
} PassedRow;

typedef struct DueCursor
{
	DueKey	  next;
	int		  npassed;
	PassedRow passed[MAX_PASSED_ROWS];
	uint64	  turn;
} DueCursor;

extern int due_key_compare(const DueKey *left, const DueKey *right);

/* Rises across all backends, and follows the clock so that it also rises across restarts. */
extern int64 due_next_sequence(int64 above);

/* Call it after inserting a row with that key, and before the commit. */
extern void due_cursor_lower(const Topic *topic, const DueKey *key);

/*
 * For the holder of the topic's delivery lock, who has taken its snapshot first.
 * Saving keeps whatever has lowered the cursor since it was read.
 */
extern DueCursor due_cursor_read(const Topic *topic);
extern void		 due_cursor_save(const Topic *topic, const DueCursor *cursor);

#endif
