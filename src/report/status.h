/*
 * status.h
 *	  What the functions behind the status views have in common.
 */
#ifndef TOPICS_STATUS_H
#define TOPICS_STATUS_H

#include "funcapi.h"

#include "read/reader.h"

#define MAX_STATUS_COLUMNS 16

typedef struct Status
{
	ReturnSetInfo *result;
	Topic		  *topic;
	Snapshot	   snapshot;
	Reader		  *reader;

	/* The row being built. */
	int	  ncolumns;
	Datum values[MAX_STATUS_COLUMNS];
	bool  nulls[MAX_STATUS_COLUMNS];
} Status;

/* False, with an empty result, if the topic is gone or not the caller's to see. */
extern bool status_begin(Status *status, FunctionCallInfo fcinfo, int32 topic_id,
						 TopicAccess access);
extern void status_end(Status *status);

extern void status_add(Status *status, Datum value);
extern void status_add_if(Status *status, bool present, Datum value);
extern void status_add_text(Status *status, const char *string);
extern void status_add_ints(Status *status, const Bitmapset *set);

/* Two columns: the top-level transaction, and its process unless it is prepared. */
extern void status_add_transaction(Status *status, TransactionId xid);
extern void status_put_row(Status *status);

#endif
