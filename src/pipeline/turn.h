/*
 * turn.h
 *	  A subscription's turn: one transaction that hands one batch to its handler.
 */
#ifndef TOPICS_TURN_H
#define TOPICS_TURN_H

#include "group/lane_scan.h"

#define MAX_LANES_PER_TURN 64

typedef struct TakenLane
{
	int32 partition; /* as its position has it */
	int32 lane;
	int64 first_offset;
	int64 end_offset;
} TakenLane;

/* Which records a turn has taken.  It has no pointers, as it is also written to a file. */
typedef struct Taken
{
	int32	  group_id;
	int32	  generation;
	int32	  count;
	int32	  nlanes;
	TakenLane lanes[MAX_LANES_PER_TURN];
} Taken;

/* What a turn leaves for the next.  All zeros will do for the first. */
typedef struct Pace
{
	int limit;	   /* on the records of a batch, or 0; it falls when one fails */
	int conflicts; /* deadlocks and the like, in a row */

	/* The owner's isolation level, once it has been found to differ from the session's. */
	bool has_isolation;
	int	 isolation;
} Pace;

typedef struct Turn
{
	int32 group_id;
	bool  in_procedure;
	Pace  pace;

	/* Optional.  It is called just before the handler, with the owner's settings. */
	void (*before_handler)(const struct Turn *turn, const Topic *topic, const ConsumerGroup *group);

	/* The outcome. */
	Taken		taken;
	bool		more;	  /* the next turn should follow at once */
	bool		blocked;  /* there may be work at any moment, with no wake-up */
	TimestampTz ready_at; /* or at this time */
	bool		gone;	  /* the group has no handler any more */
	const char *obstacle; /* why the handler could not be called */
	ErrorData  *error;	  /* the obstacle's, if it was an error */
} Turn;

/*
 * Call it outside a transaction, or in a procedure that has just committed.  It
 * allocates in the current memory context, which must outlast transactions.
 */
extern void turn_run(Turn *turn);

/* Whether another process is in one of the group's turns. */
extern bool turn_is_running(const ConsumerGroup *group);

#endif
