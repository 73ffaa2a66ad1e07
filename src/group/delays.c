/*
 * delays.c
 *	  The retry delays of records that were nacked behind a lane's suspect.
 *
 * They are written with each version of the position, and a worker may nack
 * every record of a large poll.  So only a few are kept: beyond that, the two
 * neighbours that end closest in time become one.  A record can thus come later
 * than was asked for, but never earlier.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "group/delays.h"
#include "util/arrays.h"

#define MAX_DELAYS			   8
#define MAX_DELAY_REASON_BYTES 128
#define NUMBERS_PER_DELAY	   3

static void
remove_at(Delays *delays, int i)
{
	delays->count--;
	memmove(&delays->items[i], &delays->items[i + 1], sizeof(Delay) * (delays->count - i));
}

static int64
time_to_next(const Delay *delay)
{
	return Max(delay[0].until, delay[1].until) - Min(delay[0].until, delay[1].until);
}

static void
merge_closest(Delays *delays)
{
	Delay *best = delays->items;

	for (Delay *delay = best + 1; delay < delays->items + delays->count - 1; delay++)
	{
		if (time_to_next(delay) < time_to_next(best))
			best = delay;
	}
	best->end = Max(best[0].end, best[1].end);
	best->until = Max(best[0].until, best[1].until);
	remove_at(delays, (int) (best - delays->items) + 1);
}

void
delays_add(Delays *delays, int64 offset, TimestampTz until, const char *reason)
{
	Size size = sizeof(Delay) * (delays->count + 1);
	int	 i = delays->count++;

	delays->items = delays->items == NULL ? palloc(size) : repalloc(delays->items, size);
	for (; i > 0 && delays->items[i - 1].from > offset; i--)
		delays->items[i] = delays->items[i - 1];
	delays->items[i] = (Delay){offset, offset + 1, until};
	if (reason != NULL)
		delays->items[i].reason =
			pnstrdup(reason, pg_mbcliplen(reason, (int) strlen(reason), MAX_DELAY_REASON_BYTES));
	if (delays->count > MAX_DELAYS)
		merge_closest(delays);
}

void
delays_remove(Delays *delays, int64 offset)
{
	for (int i = delays->count - 1; i >= 0; i--)
	{
		if (delays->items[i].from == offset && delays->items[i].end == offset + 1)
			remove_at(delays, i);
	}
}

void
delays_expire(Delays *delays, int64 next_offset, TimestampTz now)
{
	for (int i = delays->count - 1; i >= 0; i--)
	{
		if (delays->items[i].end <= next_offset || delays->items[i].until <= now)
			remove_at(delays, i);
	}
}

const Delay *
delays_find(const Delays *delays, int64 offset)
{
	const Delay *longest = NULL;

	for (int i = 0; i < delays->count && delays->items[i].from <= offset; i++)
	{
		const Delay *delay = &delays->items[i];

		if (offset < delay->end && (longest == NULL || delay->until > longest->until))
			longest = delay;
	}
	return longest;
}

/* An empty string stands for no reason. */
void
delays_to_datums(const Delays *delays, Datum *numbers, Datum *reasons)
{
	int64  values[MAX_DELAYS * NUMBERS_PER_DELAY];
	int64 *value = values;
	Datum  strings[MAX_DELAYS];

	Assert(delays->count <= MAX_DELAYS);
	for (int i = 0; i < delays->count; i++)
	{
		const Delay *delay = &delays->items[i];

		*value++ = delay->from;
		*value++ = delay->end;
		*value++ = delay->until;
		strings[i] = CStringGetTextDatum(delay->reason != NULL ? delay->reason : "");
	}
	*numbers = int64_array(values, delays->count * NUMBERS_PER_DELAY);
	*reasons =
		PointerGetDatum(construct_array(strings, delays->count, TEXTOID, -1, false, TYPALIGN_INT));
}

Delays
delays_from_datums(Datum numbers, Datum reasons)
{
	Delays delays;
	Datum *strings;
	int64 *value;

	deconstruct_array(DatumGetArrayTypeP(reasons), TEXTOID, -1, false, TYPALIGN_INT, &strings, NULL,
					  &delays.count);
	delays.count = Min(delays.count, MAX_DELAYS);
	delays.items = palloc(sizeof(Delay) * delays.count);
	value = int64_array_values(numbers, delays.count * NUMBERS_PER_DELAY);
	for (int i = 0; i < delays.count; i++, value += NUMBERS_PER_DELAY)
	{
		char *reason = TextDatumGetCString(strings[i]);

		delays.items[i] = (Delay){value[0], value[1], value[2], reason[0] != '\0' ? reason : NULL};
	}
	return delays;
}
