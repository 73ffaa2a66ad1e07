/*
 * export.h
 *	  The source's answers to a mirror's requests.  README.md lists them.
 */
#ifndef TOPICS_EXPORT_H
#define TOPICS_EXPORT_H

#include "utils/tuplestore.h"

#include "admin/mirror/fields.h"
#include "read/reader.h"

enum
{
	EXPORT_REQUEST,
	EXPORT_FIELDS,
	EXPORT_BATCHES,
	EXPORT_COLUMNS
};

/* Rows of topics.export. */
typedef struct Reply
{
	Tuplestorestate *rows;
	TupleDesc		 desc;
} Reply;

/* One of "fields" and "batches" is NULL. */
static inline void
reply_add(Reply *reply, Jsonb *fields, bytea *batches)
{
	Datum values[EXPORT_COLUMNS] = {0, PointerGetDatum(fields), PointerGetDatum(batches)};
	bool  nulls[EXPORT_COLUMNS] = {true, fields == NULL, batches == NULL};

	tuplestore_putvalues(reply->rows, reply->desc, values, nulls);
}

/* Checks the current user's privileges, and answers as of the active snapshot. */
extern void export_answer(Jsonb *request, Reply *reply);

/* Makes a copy of the reader's current batch that begins at "start". */
extern void drop_records_below(Reader *reader, int64 start, Batch *batch);

extern void export_log(Reader *reader, Jsonb *request, Reply *reply);

/* Unlike a batch's checksum, this one survives repacking. */
#define NO_RECORD_CHECKSUM 0
extern int64 record_checksum(const Record *record);

#endif
