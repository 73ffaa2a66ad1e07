/*
 * backlog.h
 *	  What a group has yet to do in one partition, found with little reading.
 */
#ifndef TOPICS_BACKLOG_H
#define TOPICS_BACKLOG_H

#include "group/position_store.h"
#include "read/reader.h"

typedef struct UnreadRecord
{
	bool  found;
	int64 offset;
	int64 timestamp; /* the latest in its batch, as the producer gave it */
} UnreadRecord;

typedef struct LaneBacklog
{
	LanePosition position;
	UnreadRecord first; /* of those that can be read now */
} LaneBacklog;

typedef struct Backlog
{
	/* These are set by backlog_enter. */
	int			 partition;
	LaneBacklog *lanes;
	int64		 committed; /* the least of the lanes' offsets */

	/* These are set by backlog_count. */
	int64		 unread;
	UnreadRecord oldest;

	/* Whether backlog_find_first_records stopped at an undecided row. */
	bool blocked;

	/* The rest is private. */
	Reader		  *reader;
	PositionStore *store;
	int			   nlanes;
	int64		   done_below;	 /* no lane has done anything from here on */
	int64		   records_left; /* that we may decode in this partition */
	int64		   bytes_left;	 /* that we may inflate in any partition */
} Backlog;

extern Backlog backlog_begin(Reader *reader, PositionStore *store);

/* Moves to a partition and reads its lanes' positions. */
extern void backlog_enter(Backlog *backlog, int partition);

/* Counts the committed records that are not done, also those behind an undecided row. */
extern void backlog_count(Backlog *backlog);

/* Finds each lane's first record that is not done. */
extern void backlog_find_first_records(Backlog *backlog);

#endif
