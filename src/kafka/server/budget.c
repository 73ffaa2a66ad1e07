/*
 * budget.c
 *	  The memory that all connections together may hold.
 *
 * Nothing that holds memory needs more of the same kind to finish.  A request
 * gets room for its whole frame or waits, and responses have a budget apart
 * from the requests, which empties as clients read.  While any of a budget is
 * left, the next in line may take what it needs, so no size waits for ever.
 * A client that neither sends nor reads is closed once others wait.
 */
#include "postgres.h"

#include "kafka/process/settings.h"
#include "kafka/server/budget.h"
#include "kafka/server/connection.h"

/* While others wait, a client that moves fewer bytes than this in this time is too slow. */
#define MIN_MOVED_BYTES (256 * 1024)
#define PATIENCE_MS		5000

static struct
{
	int64		 used;
	dlist_head	 queue;
	const Share *admitted;
} budgets[BUDGET_COUNT];

static int64
budget_size(void)
{
	return (int64) kafka_settings.max_buffer_megabytes * 1024 * 1024 / BUDGET_COUNT;
}

bool
budget_is_tight(Budget budget)
{
	return budgets[budget].used > budget_size() / 2;
}

bool
budget_is_spent(Budget budget)
{
	return budgets[budget].used >= budget_size();
}

static bool
has_queue(Budget budget)
{
	return !dlist_is_empty(&budgets[budget].queue);
}

bool
budget_can_admit(Budget budget)
{
	return has_queue(budget) && !budget_is_spent(budget);
}

static void
leave_queue(Share *share)
{
	if (share->queued)
		dlist_delete(&share->node);
	share->queued = false;
}

struct Connection *
budget_next(Budget budget)
{
	Share *share;

	budgets[budget].admitted = NULL;
	if (!budget_can_admit(budget))
		return NULL;
	share = dlist_head_element(Share, node, &budgets[budget].queue);
	leave_queue(share);
	budgets[budget].admitted = share;
	return share->connection;
}

void
share_set(Share *share, int64 bytes)
{
	budgets[share->budget].used += bytes - share->bytes;
	share->bytes = bytes;
	Assert(bytes >= 0 && budgets[share->budget].used >= bytes);
}

void
share_release(Share *share)
{
	share_set(share, 0);
	leave_queue(share);
}

bool
share_may_grow(Share *share)
{
	Budget budget = share->budget;

	if (!budget_is_spent(budget) && (!has_queue(budget) || budgets[budget].admitted == share))
		return true;
	if (!share->queued)
		dlist_push_tail(&budgets[budget].queue, &share->node);
	share->queued = true;
	return false;
}

void
share_note_start(Share *share)
{
	share->moved = 0;
	share->moved_at = clock_now();
}

void
share_note_moved(Share *share, int64 bytes)
{
	share->moved += bytes;
	if (share->moved >= MIN_MOVED_BYTES)
		share_note_start(share);
}

bool
share_is_hoarding(const Share *share, Millis now)
{
	return share->bytes > 0 && has_queue(share->budget) && now - share->moved_at > PATIENCE_MS;
}
