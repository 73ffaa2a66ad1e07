/*
 * assignors.c
 *	  Which member of a consumer-protocol group should have each partition.
 *
 * "range" cuts each topic into runs, so that topics of one size are split alike.
 *
 * "uniform" leaves partitions where they are, gives each free one to the subscriber
 * that has the fewest, and then moves them from the fullest member to the emptiest
 * until no subscriber has two fewer than a partition's owner.  With equal
 * subscriptions no balanced assignment moves fewer.
 */
#include "postgres.h"

#include "nodes/pg_list.h"

#include "kafka/coordinator/assignors.h"

#define NOBODY (-1)

/*
 * Thousands of unlike subscriptions could hold up the listener.  After this many
 * tests of a subscription, the assignment is finished without regard to balance.
 */
#define MAX_EFFORT 2000000

/* Members, topics and partitions are known by their positions here. */
typedef struct Deal
{
	const Assignee *members;
	int				nmembers;
	PartitionSet	topics;
	List		  **subscribers; /* by topic */
	int			   *first;		 /* each topic's first partition, and then the total */
	int			   *owner;		 /* by partition */

	/* The uniform assignor's. */
	int	 *topic_of;
	int	 *load;
	int	 *by_load; /* the members, emptiest first */
	int	 *rank;	   /* each one's place in that */
	int	 *newest;  /* each member's partitions are a list, linked by "older" */
	int	 *older;
	int64 effort;
} Deal;

/* Members can differ over a topic's size until each has looked again.  The largest counts. */
PartitionSet
all_subscribed(const Assignee *members, int count)
{
	PartitionSet all = {0};
	PartitionSet topics = {0};

	for (int m = 0; m < count; m++)
		if (m == 0 || !sets_are_equal(members[m].subscribed, members[m - 1].subscribed))
			for (int i = 0; i < members[m].subscribed.count; i++)
				set_append(&all, members[m].subscribed.items[i]);
	set_sort(&all);
	for (int i = 0; i < all.count; i++)
		if (i + 1 == all.count || all.items[i + 1].topic_id != all.items[i].topic_id)
			set_append(&topics, all.items[i]);
	return topics;
}

static int *
filled_array(int count, int value)
{
	int *array = palloc(count * sizeof(int));

	for (int i = 0; i < count; i++)
		array[i] = value;
	return array;
}

static Deal
begin_plan(const Assignee *members, int count)
{
	Deal plan = {members, count, all_subscribed(members, count)};

	plan.first = filled_array(plan.topics.count + 1, 0);
	for (int t = 0; t < plan.topics.count; t++)
		plan.first[t + 1] = plan.first[t] + plan.topics.items[t].index + 1;
	plan.owner = filled_array(plan.first[plan.topics.count], NOBODY);
	plan.subscribers = palloc0(plan.topics.count * sizeof(List *));
	for (int m = 0; m < count; m++)
	{
		for (int i = 0; i < members[m].subscribed.count; i++)
		{
			int t = set_find_topic(plan.topics, members[m].subscribed.items[i].topic_id);

			plan.subscribers[t] = lappend_int(plan.subscribers[t], m);
		}
	}
	return plan;
}

static void
assign_ranges(Deal *plan)
{
	for (int t = 0; t < plan->topics.count; t++)
	{
		int size = plan->first[t + 1] - plan->first[t];
		int count = list_length(plan->subscribers[t]);
		int next = plan->first[t];

		for (int s = 0; s < Min(count, size); s++)
			for (int share = size / count + (s < size % count); share > 0; share--)
				plan->owner[next++] = list_nth_int(plan->subscribers[t], s);
	}
}

static bool
subscribes(Deal *plan, int member, int topic)
{
	plan->effort++;
	return set_find_topic(plan->members[member].subscribed, plan->topics.items[topic].topic_id) >=
		   0;
}

/* The member first changes places with the outermost of its equals, so the order holds. */
static void
change_load(Deal *plan, int member, int change)
{
	int limit = plan->load[member] + (change > 0);
	int low = 0;
	int high = plan->nmembers;
	int other;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (plan->load[plan->by_load[middle]] < limit)
			low = middle + 1;
		else
			high = middle;
	}
	low -= change > 0;
	other = plan->by_load[low];
	plan->by_load[plan->rank[member]] = other;
	plan->rank[other] = plan->rank[member];
	plan->by_load[low] = member;
	plan->rank[member] = low;
	plan->load[member] += change;
}

static void
give(Deal *plan, int partition, int member)
{
	plan->owner[partition] = member;
	plan->older[partition] = plan->newest[member];
	plan->newest[member] = partition;
	change_load(plan, member, 1);
}

static void
keep_targets(Deal *plan)
{
	for (int m = 0; m < plan->nmembers; m++)
	{
		for (int i = 0; i < plan->members[m].target.count; i++)
		{
			SetPartition kept = plan->members[m].target.items[i];
			int			 t = set_find_topic(plan->topics, kept.topic_id);

			if (t >= 0 && kept.index >= 0 && kept.index <= plan->topics.items[t].index &&
				plan->owner[plan->first[t] + kept.index] == NOBODY && subscribes(plan, m, t))
				give(plan, plan->first[t] + kept.index, m);
		}
	}
}

static int
emptiest_subscriber(Deal *plan, int partition)
{
	int	  topic = plan->topic_of[partition];
	List *subscribers = plan->subscribers[topic];

	for (int r = 0; list_length(subscribers) > 1 && plan->effort < MAX_EFFORT; r++)
		if (subscribes(plan, plan->by_load[r], topic))
			return plan->by_load[r];
	return list_nth_int(subscribers, partition % subscribers->length);
}

/*
 * Moves up to "most" partitions, the newest first, that the taker subscribes to.
 * Returns whether it moved any.
 */
static bool
hand_over(Deal *plan, int member, int taker, int most)
{
	int *link = &plan->newest[member];
	int	 moved = 0;

	while (*link != NOBODY && moved < most && plan->effort < MAX_EFFORT)
	{
		int partition = *link;

		if (!subscribes(plan, taker, plan->topic_of[partition]))
		{
			link = &plan->older[partition];
			continue;
		}
		*link = plan->older[partition];
		change_load(plan, member, -1);
		give(plan, partition, taker);
		moved++;
	}
	return moved > 0;
}

/*
 * Hands some partitions to the emptiest member that can take them and has at least
 * two fewer.  They are so few that neither passes the group's average.
 */
static bool
relieve(Deal *plan, int member)
{
	for (int r = 0; plan->effort < MAX_EFFORT; r++)
	{
		int gap = plan->load[member] - plan->load[plan->by_load[r]];

		if (gap < 2)
			break;
		if (hand_over(plan, member, plan->by_load[r], Max(1, gap / plan->nmembers)))
			return true;
	}
	return false;
}

/* A member that cannot be relieved is passed over until the next round.  Returns whether any was. */
static bool
balance_once(Deal *plan)
{
	bool *stuck = palloc0(plan->nmembers * sizeof(bool));
	bool  moved = false;

	for (int r = plan->nmembers - 1; r > 0 && ++plan->effort < MAX_EFFORT; r--)
	{
		int member = plan->by_load[r];

		if (!stuck[member] && relieve(plan, member))
		{
			moved = true;
			r = plan->nmembers;
		}
		else
			stuck[member] = true;
	}
	pfree(stuck);
	return moved;
}

static void
assign_uniformly(Deal *plan)
{
	int total = plan->first[plan->topics.count];

	plan->topic_of = filled_array(total, 0);
	plan->older = filled_array(total, NOBODY);
	plan->newest = filled_array(plan->nmembers, NOBODY);
	plan->load = filled_array(plan->nmembers, 0);
	plan->by_load = filled_array(plan->nmembers, 0);
	plan->rank = filled_array(plan->nmembers, 0);
	for (int m = 0; m < plan->nmembers; m++)
		plan->by_load[m] = plan->rank[m] = m;
	for (int t = 0; t < plan->topics.count; t++)
		for (int p = plan->first[t]; p < plan->first[t + 1]; p++)
			plan->topic_of[p] = t;

	keep_targets(plan);
	for (int p = 0; p < total; p++)
		if (plan->owner[p] == NOBODY)
			give(plan, p, emptiest_subscriber(plan, p));
	while (balance_once(plan))
		continue;
}

void
assign_partitions(const char *assignor, Assignee *members, int count)
{
	Deal plan = begin_plan(members, count);

	if (strcmp(assignor, RANGE_ASSIGNOR) == 0)
		assign_ranges(&plan);
	else if (plan.topics.items != NULL)
		assign_uniformly(&plan);
	for (int m = 0; m < count; m++)
		members[m].target = (PartitionSet){0};
	for (int t = 0; t < plan.topics.count; t++)
		for (int p = plan.first[t]; p < plan.first[t + 1]; p++)
			set_append(&members[plan.owner[p]].target,
					   (SetPartition){plan.topics.items[t].topic_id, p - plan.first[t]});
}
