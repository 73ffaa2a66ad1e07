/*
 * survey.h
 *	  What maintenance knows of a topic's segments.
 */
#ifndef TOPICS_SURVEY_H
#define TOPICS_SURVEY_H

#include "log/reader.h"
#include "maintenance/job.h"

typedef struct SegmentState
{
	/* Sealed, with no undecided row.  Its content is final. */
	bool  settled;
	int64 bytes;

	/* The records below these offsets had all been written by this time. */
	TimestampTz marked_at; /* or 0 */
	int64	   *marked_offsets;

	TimestampTz compacted_at;	  /* or 0 */
	TimestampTz tombstones_since; /* when its newest tombstone was first compacted, or 0 */
} SegmentState;

typedef struct Survey
{
	const Topic	 *topic;
	Reader		 *reader;
	const Layout *layout;
	SegmentState *states; /* one for each of the layout's segments */
	int			  active; /* the index of the last */
	bool		  active_is_empty;
	int64		  bytes;
	TimestampTz	  now;
} Survey;

/* As of a new snapshot. */
extern Survey survey_open(const Topic *topic);
extern void	  survey_close(Survey *survey);

/* Settles the sealed segments that no open transaction has written to. */
extern void survey_settle(Job *job, const Survey *survey);

extern int64 segment_table_bytes(Oid relid);

/* A null for 0. */
#define TIME_ARG(v) ((SqlArg){TIMESTAMPTZOID, Int64GetDatum(v), (v) == 0})

#endif
