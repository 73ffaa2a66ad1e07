/*
 * ack.c
 *	  Marking delivered records as done: ack and ack_all.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"

#include "group/fence.h"
#include "util/args.h"

static int
compare_lanes(const void *a, const void *b)
{
	const Receipt *left = &((const Run *) a)->receipt;
	const Receipt *right = &((const Run *) b)->receipt;

	if (left->group_id != right->group_id)
		return left->group_id < right->group_id ? -1 : 1;
	if (left->partition != right->partition)
		return left->partition - right->partition;
	return left->lane - right->lane;
}

/* Lanes are taken in order, so that two calls cannot deadlock. */
static void
acknowledge(Run *runs, int count)
{
	qsort(runs, count, sizeof(Run), compare_lanes);
	for (int i = 0; i < count;)
	{
		Run			  *first = &runs[i];
		LanePosition   position;
		PositionStore *store = run_lock_lane(first, &position);

		for (; i < count && compare_lanes(first, &runs[i]) == 0; i++)
		{
			run_check_lease(&runs[i], &position);
			ranges_add(&position.done, (DoneRange){store->group->lanes, position.lane, runs[i].from,
												   runs[i].receipt.offset + 1});
		}
		position_advance(store, &position, position.next_offset);
		position_write_served(store, &position);
		positions_close(store);
	}
}

PG_FUNCTION_INFO_V1(topics_ack);
Datum
topics_ack(PG_FUNCTION_ARGS)
{
	List *issuers = NIL;
	Run	  run;

	prevent_if_read_only("topics.ack()");
	run = run_from_receipt(required_arg(fcinfo, 0, "receipt"), &issuers);
	acknowledge(&run, 1);
	PG_RETURN_VOID();
}

static bool
continues(const Run *last, const Run *next)
{
	return compare_lanes(last, next) == 0 && last->receipt.lease == next->receipt.lease &&
		   last->receipt.member_id == next->receipt.member_id &&
		   last->receipt.offset + 1 == next->from;
}

/* A null array is what array_agg makes of an empty poll. */
PG_FUNCTION_INFO_V1(topics_ack_all);
Datum
topics_ack_all(PG_FUNCTION_ARGS)
{
	List		 *issuers = NIL;
	int			  count = 0;
	int			  capacity = 16;
	Run			 *runs = palloc(sizeof(Run) * capacity);
	ArrayIterator receipts;
	Datum		  value;
	bool		  isnull;

	prevent_if_read_only("topics.ack_all()");
	if (PG_ARGISNULL(0))
		PG_RETURN_VOID();

	receipts = array_create_iterator(PG_GETARG_ARRAYTYPE_P(0), 0, NULL);
	while (array_iterate(receipts, &value, &isnull))
	{
		Run run;

		CHECK_FOR_INTERRUPTS();
		if (isnull)
			invalid_receipt();
		run = run_from_receipt(value, &issuers);
		if (count > 0 && continues(&runs[count - 1], &run))
		{
			runs[count - 1].receipt = run.receipt;
			continue;
		}
		if (count == capacity)
		{
			capacity *= 2;
			runs = repalloc(runs, sizeof(Run) * capacity);
		}
		runs[count++] = run;
	}
	acknowledge(runs, count);
	PG_RETURN_VOID();
}
