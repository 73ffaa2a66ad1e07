/*
 * assign.c
 *	  Spreading lanes evenly over members, moving as few as possible.
 */
#include "postgres.h"

#include "group/assign.h"

typedef struct Share
{
	int32 member_id;
	int	  owned;
	int	  due;
} Share;

/* Those who own most get the larger shares, so that fewer lanes move. */
static int
compare_shares(const void *a, const void *b)
{
	const Share *left = a;
	const Share *right = b;

	if (left->owned != right->owned)
		return right->owned - left->owned;
	return (left->member_id > right->member_id) - (left->member_id < right->member_id);
}

static Share *
compute_shares(Roster *roster, int first, int end)
{
	Share *shares = palloc0(sizeof(Share) * roster->nmembers);

	for (int i = 0; i < roster->nmembers; i++)
		shares[i].member_id = roster->members[i].id;
	for (int slot = first; slot < end; slot++)
	{
		Member *owner = roster_find_by_id(roster, roster->owners[slot]);

		if (owner != NULL)
			shares[owner - roster->members].owned++;
		else
			roster->owners[slot] = NO_MEMBER;
	}

	qsort(shares, roster->nmembers, sizeof(Share), compare_shares);
	for (int i = 0; i < roster->nmembers; i++)
		shares[i].due = (end - first) / roster->nmembers + (i < (end - first) % roster->nmembers);
	return shares;
}

static void
assign_range(Roster *roster, int first, int end, int32 yielding, Assignment *result)
{
	Share *shares = compute_shares(roster, first, end);
	Share *taker = shares;

	for (Share *share = shares; share < shares + roster->nmembers; share++)
	{
		for (int slot = end - 1; share->member_id == yielding && share->owned > share->due; slot--)
		{
			if (roster->owners[slot] == yielding)
			{
				roster->owners[slot] = NO_MEMBER;
				share->owned--;
			}
		}
		result->balanced &= share->owned <= share->due;
	}

	/* The shares add up to the lanes, so a free lane always finds a taker. */
	for (int slot = first; slot < end; slot++)
	{
		if (roster->owners[slot] != NO_MEMBER)
			continue;
		while (taker->owned >= taker->due)
			taker++;
		roster->owners[slot] = taker->member_id;
		taker->owned++;
		result->changed = true;
	}
	pfree(shares);
}

Assignment
assign_lanes(Roster *roster, const Topic *topic, int lanes, int32 yielding)
{
	Assignment result = {.balanced = true};
	int		   live = topic->layout.partitions * lanes;

	if (roster->nmembers == 0)
		return result;

	/* Partitions that a shrink left behind run dry, so they count apart. */
	assign_range(roster, 0, live, yielding, &result);
	assign_range(roster, live, topic->layout.width * lanes, yielding, &result);
	return result;
}
