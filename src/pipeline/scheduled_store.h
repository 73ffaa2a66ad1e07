/*
 * scheduled_store.h
 *	  The table of records that wait for their time.
 *
 * Whoever changes a topic's rows holds RowExclusiveLock, or more, on the topic's table.
 */
#ifndef TOPICS_SCHEDULED_STORE_H
#define TOPICS_SCHEDULED_STORE_H

#include "meta/record_rows.h"
#include "pipeline/due_cursor.h"

/* Replaces the record of that id, if one waits.  For a NULL id it makes one up.  Returns the id. */
extern const char *scheduled_add(const Topic *topic, const char *id, TimestampTz deliver_at,
								 const Record *record);

/* Returns whether a record of that id was waiting. */
extern bool scheduled_remove(const Topic *topic, const char *id);

/* Deletes a key's records, and keeps the topic's delivery out until the transaction ends. */
extern void scheduled_erase(const Topic *topic, Bytes key);

/* Raises 22023 if a waiting record is not of these types.  Producers must be shut out. */
extern void scheduled_check_types(const Topic *topic, Oid key_type, Oid value_type);

/* Call it after inserting rows with SQL. */
extern void scheduled_were_loaded(const Topic *topic);

/* The ids of the topics that have rows, dead or alive. */
extern List *scheduled_topic_ids(void);

/* Starts on a topic's rows from a key on, in the order of delivery.  Close it with rows_close. */
typedef struct ScheduledScan
{
	RecordRows	rows;
	ScanKeyData bound[3];
} ScheduledScan;

extern void scheduled_scan_begin(ScheduledScan *scan, const Topic *topic, LOCKMODE mode,
								 Snapshot snapshot, const DueKey *from);

/* These are of the current row. */
extern DueKey scheduled_key(const RecordRows *rows);
extern char	 *scheduled_id(const RecordRows *rows);

#endif
