/*
 * capture_snapshot.h
 *	  Beginning a capture with the rows that the table has.
 */
#ifndef TOPICS_CAPTURE_SNAPSHOT_H
#define TOPICS_CAPTURE_SNAPSHOT_H

#include "storage/lockdefs.h"

#include "table/capture_options.h"

/* It lets the table's writers go on, and keeps its columns and partitions as they are. */
#define SNAPSHOT_LOCK ShareUpdateExclusiveLock

/* Publishes the rows, and then does what capture_add does.  The caller has that lock. */
extern void capture_add_with_snapshot(Oid relid, int32 topic_id, const CaptureOptions *options);

#endif
