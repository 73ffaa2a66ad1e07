/*
 * budget.c
 *	  The memory that all connections together may hold.
 *
 * Nothing that holds memory needs more of the same kind to finish.  A request
 * gets room for its whole frame or waits, and responses have a budget apart
 * from the requests, which empties as clients read.  While any of a budget is
 * left, the next in line may take what it needs, so no size waits for ever.
 *
 * A quarter of each budget is a reserve for proven shares, which queue apart
 * from the others.  So a crowd of clients that never read cannot spend it all.
 */
#include "postgres.h"

#include "kafka/process/settings.h"
#include "kafka/server/budget.h"

/* A client counts as moving when it has sent or read this much. */
#define MIN_MOVED_BYTES (32 * 1024)

/* The arrays are indexed by "proven". */
static struct
{
	int64		 used[2];
	dlist_head	 queues[2];
	int			 nqueued;
	uint32		 admissions;
	const Share *admitted;
} budgets[BUDGET_COUNT];

int64
budget_size(void)
{
	return (int64) kafka_settings.max_buffer_megabytes * 1024 * 1024 / BUDGET_COUNT;
}

static int64
budget_used(Budget budget)
{
	return budgets[budget].used[false] + budgets[budget].used[true];
}

bool
budget_is_tight(Budget budget)
{
	return budget_used(budget) > budget_size() / 2;
}

bool
budget_is_spent(Budget budget)
{
	return budget_used(budget) >= budget_size();
}

/* The reserve is there even if one large message has taken the others past the whole budget. */
static bool
has_room(Budget budget, bool proven)
{
	int64 reserve = budget_size() / 4;

	if (proven)
		return !budget_is_spent(budget) || budgets[budget].used[true] < reserve;
	return !budget_is_spent(budget) && budgets[budget].used[false] < budget_size() - reserve;
}

static bool
can_admit(Budget budget, bool proven)
{
	return !dlist_is_empty(&budgets[budget].queues[proven]) && has_room(budget, proven);
}

bool
budget_can_admit(Budget budget)
{
	return can_admit(budget, true) || can_admit(budget, false);
}

int
budget_queue_length(Budget budget)
{
	return budgets[budget].nqueued;
}

static void
leave_queue(Share *share)
{
	if (!share->queued)
		return;
	dlist_delete(&share->node);
	budgets[share->budget].nqueued--;
	share->queued = false;
}

/*
 * The two queues take turns, and so do the ends of each.  The oldest share must
 * not starve, and one that has just come must not wait for a whole crowd.
 */
struct Connection *
budget_next(Budget budget)
{
	uint32		turn = budgets[budget].admissions++;
	bool		proven = can_admit(budget, true) && (turn % 2 == 0 || !can_admit(budget, false));
	dlist_head *queue = &budgets[budget].queues[proven];
	Share	   *share;

	Assert(can_admit(budget, proven));
	share = turn / 2 % 2 == 0 ? dlist_head_element(Share, node, queue)
							  : dlist_tail_element(Share, node, queue);
	leave_queue(share);
	budgets[budget].admitted = share;
	return share->connection;
}

void
budget_end_admission(Budget budget)
{
	budgets[budget].admitted = NULL;
}

void
share_set(Share *share, int64 bytes)
{
	budgets[share->budget].used[share->proven] += bytes - share->bytes;
	share->bytes = bytes;
	Assert(bytes >= 0 && budgets[share->budget].used[share->proven] >= bytes);
}

void
share_set_proven(Share *share, bool proven)
{
	int64 bytes = share->bytes;

	if (share->proven == proven)
		return;
	share_release(share);
	share->proven = proven;
	share_set(share, bytes);
}

void
share_release(Share *share)
{
	share_set(share, 0);
	leave_queue(share);
}

bool
share_has_room(const Share *share)
{
	return has_room(share->budget, share->proven);
}

bool
share_could_grow(const Share *share)
{
	return share_has_room(share) &&
		   (!budget_can_admit(share->budget) || budgets[share->budget].admitted == share);
}

bool
share_may_grow(Share *share)
{
	if (share_could_grow(share))
		return true;
	if (!share->queued)
	{
		dlist_push_tail(&budgets[share->budget].queues[share->proven], &share->node);
		budgets[share->budget].nqueued++;
	}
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
