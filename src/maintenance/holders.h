/*
 * holders.h
 *	  The snapshots that may still see a detached segment.  README.md explains the bounds.
 */
#ifndef TOPICS_HOLDERS_H
#define TOPICS_HOLDERS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct DetachedSegment
{
	int32		  topic_id;
	int64		  id;
	TransactionId detached_by;	   /* or a later transaction */
	TimestampTz	  invisible_since; /* 0 until it is noted */
} DetachedSegment;

/*
 * The result speaks only for segments that were seen as detached before the call.
 * The caller holds the database's maintenance lock.
 */
extern List *holders_find(void);

extern bool holders_may_see(const List *holders, const DetachedSegment *segment);

#endif
