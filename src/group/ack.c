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
	const Receipt *left = &((const ReceiptRange *) a)->receipt;
	const Receipt *right = &((const ReceiptRange *) b)->receipt;

	if (left->group_id != right->group_id)
		return left->group_id < right->group_id ? -1 : 1;
	if (left->partition != right->partition)
		return left->partition - right->partition;
	return left->lane - right->lane;
}

/* Lanes are locked in a fixed order, so that two calls cannot deadlock. */
static void
acknowledge(ReceiptRange *ranges, int count)
{
	qsort(ranges, count, sizeof(ReceiptRange), compare_lanes);
	for (int i = 0; i < count;)
	{
		ReceiptRange  *first = &ranges[i];
		LanePosition   position;
		PositionStore *store = receipt_lock_lane(first, &position);

		for (; i < count && compare_lanes(first, &ranges[i]) == 0; i++)
		{
			receipt_check_lease(&ranges[i], &position);
			position_add_done(store, &position, ranges[i].from, ranges[i].receipt.offset + 1);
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
	List		*sources = NIL;
	ReceiptRange range;

	prevent_if_read_only("topics.ack()");
	range = receipt_open(required_arg(fcinfo, 0, "receipt"), &sources);
	acknowledge(&range, 1);
	PG_RETURN_VOID();
}

/* Whether the next receipt starts where the last one ended, so that one range covers both. */
static bool
continues(const ReceiptRange *last, const ReceiptRange *next)
{
	return compare_lanes(last, next) == 0 && last->receipt.lease == next->receipt.lease &&
		   last->receipt.member_id == next->receipt.member_id &&
		   last->receipt.offset + 1 == next->from;
}

/* A null array is accepted, as that is what array_agg makes of an empty poll. */
PG_FUNCTION_INFO_V1(topics_ack_all);
Datum
topics_ack_all(PG_FUNCTION_ARGS)
{
	List		 *sources = NIL;
	int			  count = 0;
	int			  capacity = 16;
	ReceiptRange *ranges = palloc(sizeof(ReceiptRange) * capacity);
	ArrayIterator receipts;
	Datum		  value;
	bool		  isnull;

	prevent_if_read_only("topics.ack_all()");
	if (PG_ARGISNULL(0))
		PG_RETURN_VOID();

	receipts = array_create_iterator(PG_GETARG_ARRAYTYPE_P(0), 0, NULL);
	while (array_iterate(receipts, &value, &isnull))
	{
		ReceiptRange range;

		CHECK_FOR_INTERRUPTS();
		if (isnull)
			invalid_receipt();
		range = receipt_open(value, &sources);
		if (count > 0 && continues(&ranges[count - 1], &range))
		{
			ranges[count - 1].receipt = range.receipt;
			continue;
		}
		if (count == capacity)
		{
			capacity *= 2;
			ranges = repalloc(ranges, sizeof(ReceiptRange) * capacity);
		}
		ranges[count++] = range;
	}
	acknowledge(ranges, count);
	PG_RETURN_VOID();
}
