/*
 * maintenance_request.h
 *	  Telling maintenance what a session does to topics.
 *
 * These start or wake the database's worker when the schedule says that it is
 * needed.
 */
#ifndef TOPICS_MAINTENANCE_REQUEST_H
#define TOPICS_MAINTENANCE_REQUEST_H

#include "meta/topic.h"

extern void maintenance_request_init(void);
extern void maintenance_end_transaction(bool aborted);
extern void maintenance_abort_subtransaction(void);

/* These are for hot paths.  Note a write after inserting its row and before committing. */
extern void maintenance_note_write(const Topic *topic, int bytes);
extern void maintenance_note_read(const Topic *topic);

/* A new version of a row has been appended to a catalog table, so an old one can go. */
extern void maintenance_note_version(void);

/* A reader has passed over so many aborted rows in a segment. */
extern void maintenance_note_aborted(const Topic *topic, int64 segment_id, int64 rows);

/* Asks for a pass over the topic, even a dropped one, if this transaction commits. */
extern void maintenance_at_commit(int32 topic_id, Oid relid);

/* Raises 53100 while maintenance needs the last of the disk. */
extern void maintenance_before_write(void);

#endif
