/*
 * fence.c
 *	  Finding a receipt's lane, and refusing a member that no longer holds it.
 *
 * The member list is read without its lock, so a former owner can get past that
 * check.  The lease, compared under the lane's lock, is what decides: the former
 * owner either commits before its successor reads the position, or is fenced.
 */
#include "postgres.h"

#include "group/fence.h"
#include "meta/placement.h"
#include "util/errcodes.h"

void
invalid_receipt(void)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid receipt"),
					errdetail("No group of this database gave it out, or that group is gone."),
					errhint("Pass the receipt column of topics.poll() unchanged.")));
}

static ReceiptSource *
open_source(int32 group_id)
{
	ConsumerGroup *group = group_find_by_id(group_id);
	Topic		  *topic = group != NULL ? topic_find_by_id(group->topic_id) : NULL;
	ReceiptSource *source = palloc(sizeof(ReceiptSource));

	if (topic == NULL)
		invalid_receipt();
	source->topic = topic_open(topic->name, TOPIC_READ);
	source->group = group_try_open(source->topic, group->name, ShareLock);
	if (source->group == NULL || source->group->id != group_id)
		invalid_receipt();
	source->member_list = member_list_read(source->group);
	return source;
}

static void
fenced(const ReceiptRange *range)
{
	ereport(ERROR,
			(errcode(ERRCODE_TOPICS_FENCED),
			 errmsg("the receipt for offset " INT64_FORMAT
					" in partition %d of topic \"%s\" is no longer valid",
					range->receipt.offset, real_partition(range->receipt.partition),
					range->source->topic->name),
			 errdetail("Its lane has passed to another member of group \"%s\" or has been moved, "
					   "or the group's filter has changed.",
					   range->source->group->name),
			 errhint("Drop the records in hand and poll again.")));
}

ReceiptRange
receipt_open(Datum value, List **sources)
{
	text		*string = DatumGetTextPP(value);
	ReceiptRange range = {0};
	ListCell	*cell;

	if (!receipt_parse(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string), &range.receipt))
		invalid_receipt();
	foreach (cell, *sources)
	{
		if (((ReceiptSource *) lfirst(cell))->group->id == range.receipt.group_id)
			range.source = lfirst(cell);
	}
	if (range.source == NULL)
	{
		range.source = open_source(range.receipt.group_id);
		*sources = lappend(*sources, range.source);
	}
	if (!receipt_is_genuine(&range.receipt, range.source->group->secret))
		invalid_receipt();
	if (unlikely(topic_is_distributed(range.source->topic)) &&
		!layout_owns(&topic_latest(range.source->topic)->layout,
					 real_partition(range.receipt.partition)))
		fenced(&range);
	range.from = range.receipt.offset - range.receipt.gap;
	Assert(range.from >= 0);
	return range;
}

PositionStore *
receipt_lock_lane(const ReceiptRange *range, LanePosition *position)
{
	const Receipt		*receipt = &range->receipt;
	const ReceiptSource *source = range->source;
	PositionStore		*store = positions_open(source->topic, source->group, true);

	if (receipt->lane >= source->group->lanes ||
		member_list_owner(source->member_list,
						  real_partition(receipt->partition) * source->group->lanes +
							  receipt->lane) != receipt->member_id)
		fenced(range);

	/* Reading all that is done would make each ack cost more than the last. */
	store->skips_done_table = true;
	position_lock(store, receipt->partition, receipt->lane, true, position);
	return store;
}

/*
 * A receipt also covers the records before it that failed the group's filter.
 * Under another filter those may have been delivered, so it must not be accepted.
 */
int32
receipt_lease(const ConsumerGroup *group, const LanePosition *position)
{
	const char *filter = group->config.filter;

	return (int32) ((uint32) position->lease + (filter != NULL ? name_hash(filter) : 0));
}

void
receipt_check_lease(const ReceiptRange *range, const LanePosition *position)
{
	if (receipt_lease(range->source->group, position) != range->receipt.lease ||
		position->member_id != range->receipt.member_id)
		fenced(range);
}
