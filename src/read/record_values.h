/*
 * record_values.h
 *	  From records to SQL values.
 */
#ifndef TOPICS_RECORD_VALUES_H
#define TOPICS_RECORD_VALUES_H

#include "funcapi.h"

#include "batch/batch.h"
#include "meta/topic.h"
#include "util/millis.h"

/* The columns of topics.record and of a topic's table. */
typedef enum RecordColumn
{
	COLUMN_PARTITION,
	COLUMN_OFFSET,
	COLUMN_KEY,
	COLUMN_VALUE,
	COLUMN_HEADERS,
	COLUMN_TS,
	RECORD_COLUMNS
} RecordColumn;

#define ALL_COLUMNS ((1 << RECORD_COLUMNS) - 1)

typedef struct RowFormat
{
	const Topic *topic;
	Oid			 key_type;	 /* text or bytea */
	Oid			 value_type; /* those, json or jsonb */
	int			 columns;	 /* a bit for each that is wanted; the rest are null */
	const char	*twin;		 /* the function to suggest when bytes are not text */

	/* Optional: aligned memory that keys and values use up before any is allocated. */
	char *space;
	int	  space_left;
} RowFormat;

/* Fills RECORD_COLUMNS values, in format->space or the current memory context. */
extern void record_to_values(RowFormat *format, int partition, const Record *record, Datum *values,
							 bool *nulls);

#endif
