/*
 * topic_pattern.c
 *	  Matching topics' names against a client's pattern, in bounded time.
 *
 * PostgreSQL's engine can take seconds over a short pattern, but it heeds a
 * cancel.  A timer sends one once the work has used its share of the processor.
 * That is not time on the clock, or a busy machine would refuse good patterns.
 */
#include "postgres.h"

#include <time.h>

#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "regex/regex.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "kafka/coordinator/topic_pattern.h"

#define MAX_PROCESSOR_MS 50
#define CHECK_EVERY_MS	 5

static volatile int64		 cancel_at;
static volatile sig_atomic_t has_canceled;

static int64
processor_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (int64) used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static void
cancel_if_costly(void)
{
	if (processor_ms() >= cancel_at)
		has_canceled = QueryCancelPending = InterruptPending = true;
}

static void
match_names(text *pattern, List *names, int first, List **matches)
{
	int flags = REG_ADVANCED | REG_NOSUB;

	RE_compile_and_cache(pattern, flags, C_COLLATION_OID);
	for (int i = first; i < Min(first + NAMES_PER_MATCH, list_length(names)); i++)
	{
		char *name = list_nth(names, i);

		if (RE_compile_and_execute(pattern, name, (int) strlen(name), flags, C_COLLATION_OID, 0,
								   NULL))
			*matches = lappend(*matches, name);
	}
}

/* The engine holds nothing but memory, so its errors need no subtransaction. */
bool
pattern_match(const text *pattern, List *names, int first, List **matches)
{
	static TimeoutId timer; /* ours are above 0 */
	MemoryContext	 context = CurrentMemoryContext;
	volatile bool	 finished = false;

	if (timer == 0)
		timer = RegisterTimeout(USER_TIMEOUT, cancel_if_costly);
	has_canceled = false;
	cancel_at = processor_ms() + MAX_PROCESSOR_MS;
	enable_timeout_every(timer, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CHECK_EVERY_MS),
						 CHECK_EVERY_MS);
	PG_TRY();
	{
		match_names(unconstify(text *, pattern), names, first, matches);
		disable_timeout(timer, false);
		finished = true;
	}
	PG_CATCH();
	{
		disable_timeout(timer, false);
		if (!has_canceled && geterrcode() != ERRCODE_INVALID_REGULAR_EXPRESSION)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
	}
	PG_END_TRY();
	if (has_canceled)
		QueryCancelPending = false;
	return finished;
}
