/*
 * status_rows.h
 *	  Opening a topic for a status view, and building the view's rows.
 */
#ifndef TOPICS_STATUS_ROWS_H
#define TOPICS_STATUS_ROWS_H

#include "funcapi.h"

#include "maintenance/write_times.h"
#include "read/reader.h"

#define MAX_STATUS_COLUMNS 24

typedef struct Status
{
	ReturnSetInfo *result;
	Topic		  *topic;
	Snapshot	   snapshot;
	Reader		  *reader;
	WriteTimes	  *write_times; /* loaded on first use */

	/* The row being built. */
	int	  ncolumns;
	Datum values[MAX_STATUS_COLUMNS];
	bool  nulls[MAX_STATUS_COLUMNS];
} Status;

/* Returns false, leaving an empty result, if the topic is gone or the caller may not see it. */
extern bool status_begin(Status *status, FunctionCallInfo fcinfo, int32 topic_id);
extern void status_end(Status *status);

/* Each of these fills the next column.  An absent value, a NULL string or a time of 0 is null. */
extern void status_add(Status *status, Datum value);
extern void status_add_if(Status *status, bool present, Datum value);
extern void status_add_null(Status *status);
extern void status_add_text(Status *status, const char *string);
extern void status_add_time(Status *status, TimestampTz time);
extern void status_add_ints(Status *status, const Bitmapset *set);

/* Fills a column with the time when a record was written. */
extern void status_add_write_time(Status *status, int partition, int64 offset, int64 timestamp);

/* Fills two columns: the top-level transaction, and its process unless it is prepared. */
extern void status_add_transaction(Status *status, TransactionId xid);
extern void status_put_row(Status *status);

#endif
