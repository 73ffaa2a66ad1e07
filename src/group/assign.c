/*
 * assign.c
 *	  Spreading lanes evenly over members, moving as few as possible.
 */
#include "postgres.h"

#include "group/assign.h"
#include "meta/placement.h"

typedef struct Share
{
	int32 member_id;
	int	  owned;
	int	  due; /* how many lanes it should own */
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
compute_shares(MemberList *member_list, int first, int end)
{
	Share *shares = palloc0(sizeof(Share) * member_list->nmembers);

	for (int i = 0; i < member_list->nmembers; i++)
		shares[i].member_id = member_list->members[i].id;
	for (int slot = first; slot < end; slot++)
	{
		Member *owner = member_list_find_by_id(member_list, member_list->owners[slot]);

		if (owner != NULL)
			shares[owner - member_list->members].owned++;
		else
			member_list->owners[slot] = NO_MEMBER;
	}

	qsort(shares, member_list->nmembers, sizeof(Share), compare_shares);
	for (int i = 0; i < member_list->nmembers; i++)
		shares[i].due =
			(end - first) / member_list->nmembers + (i < (end - first) % member_list->nmembers);
	return shares;
}

/* Balances the lanes in slots first <= slot < end among all members. */
static void
assign_range(MemberList *member_list, int first, int end, int32 yielding, Assignment *result)
{
	Share *shares = compute_shares(member_list, first, end);
	Share *taker = shares;

	for (Share *share = shares; share < shares + member_list->nmembers; share++)
	{
		for (int slot = end - 1; share->member_id == yielding && share->owned > share->due; slot--)
		{
			if (member_list->owners[slot] == yielding)
			{
				member_list->owners[slot] = NO_MEMBER;
				share->owned--;
			}
		}
		result->balanced &= share->owned <= share->due;
	}

	/* The shares add up to the lanes, so a free lane always finds a taker. */
	for (int slot = first; slot < end; slot++)
	{
		if (member_list->owners[slot] != NO_MEMBER)
			continue;
		while (taker->owned >= taker->due)
		{
			taker++;
			Assert(taker < shares + member_list->nmembers);
		}
		member_list->owners[slot] = taker->member_id;
		taker->owned++;
		result->changed = true;
	}
	pfree(shares);
}

/* Gathers the lanes of this node's partitions in a list of their own, and shares those out. */
static void
assign_owned(MemberList *member_list, const Layout *layout, int lanes, int32 yielding,
			 Assignment *result)
{
	MemberList owned = *member_list;
	int		   count = 0;

	owned.owners = palloc(sizeof(int32) * member_list->nowners);
	for (int slot = 0; slot < layout->width * lanes; slot++)
	{
		if (layout_owns(layout, slot / lanes))
			owned.owners[count++] = member_list->owners[slot];
	}
	assign_range(&owned, 0, count, yielding, result);
	for (int slot = layout->width * lanes - 1; slot >= 0; slot--)
	{
		int32 owner = layout_owns(layout, slot / lanes) ? owned.owners[--count] : NO_MEMBER;

		result->changed |= owner != member_list->owners[slot];
		member_list->owners[slot] = owner;
	}
	pfree(owned.owners);
}

Assignment
assign_lanes(MemberList *member_list, const Topic *topic, int lanes, int32 yielding)
{
	Assignment result = {.balanced = true};
	int		   live = topic->layout.partitions * lanes;

	Assert(member_list->nowners >= topic->layout.width * lanes);
	if (member_list->nmembers == 0)
		return result;
	if (topic_is_distributed(topic))
	{
		assign_owned(member_list, &topic->layout, lanes, yielding, &result);
		return result;
	}

	/*
	 * Partitions that a shrink left behind get no new records.  They are shared
	 * out separately, or a member could end up with nothing but those.
	 */
	assign_range(member_list, 0, live, yielding, &result);
	assign_range(member_list, live, topic->layout.width * lanes, yielding, &result);
	return result;
}
