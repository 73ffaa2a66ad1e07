/*
 * delays.h
 *	  The retry delays of records that were nacked behind a lane's suspect.
 */
#ifndef TOPICS_DELAYS_H
#define TOPICS_DELAYS_H

#include "datatype/timestamp.h"

/* The lane's records at from <= offset < end are not to be delivered before "until". */
typedef struct Delay
{
	int64		from;
	int64		end;
	TimestampTz until;
	char	   *reason; /* or NULL */
} Delay;

/* In order of "from". */
typedef struct Delays
{
	Delay *items;
	int	   count;
} Delays;

extern void delays_add(Delays *delays, int64 offset, TimestampTz until, const char *reason);

/* Forgets the delay that is for this record alone, if any. */
extern void delays_remove(Delays *delays, int64 offset);

/* Forgets the delays that are over, or that the lane's position has passed. */
extern void delays_expire(Delays *delays, int64 next_offset, TimestampTz now);

/* The longest delay that covers the offset, or NULL. */
extern const Delay *delays_find(const Delays *delays, int64 offset);

/* They are stored as a bigint[] of numbers and a text[] of reasons. */
extern void	  delays_to_datums(const Delays *delays, Datum *numbers, Datum *reasons);
extern Delays delays_from_datums(Datum numbers, Datum reasons);

#endif
