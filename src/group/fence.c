/*
 * fence.c
 *	  From a receipt to its lane, for the member that still holds it.
 */
#include "postgres.h"

#include "group/fence.h"
#include "util/errcodes.h"

void
invalid_receipt(void)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid receipt"),
					errdetail("No group of this database gave it out, or that group is gone."),
					errhint("Pass the receipt column of topics.poll() unchanged.")));
}

static Issuer *
open_issuer(int32 group_id)
{
	ConsumerGroup *group = group_find_by_id(group_id);
	Topic		  *topic = group != NULL ? topic_find_by_id(group->topic_id) : NULL;
	Issuer		  *issuer = palloc(sizeof(Issuer));

	if (topic == NULL)
		invalid_receipt();
	issuer->topic = topic_open(topic->name, TOPIC_READ);
	issuer->group = group_try_open(issuer->topic, group->name, ShareLock);
	if (issuer->group == NULL || issuer->group->id != group_id)
		invalid_receipt();
	issuer->member_list = member_list_read(issuer->group);
	return issuer;
}

Run
run_from_receipt(Datum value, List **issuers)
{
	text	 *string = DatumGetTextPP(value);
	Run		  run = {0};
	ListCell *cell;

	if (!receipt_parse(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string), &run.receipt))
		invalid_receipt();
	foreach (cell, *issuers)
	{
		if (((Issuer *) lfirst(cell))->group->id == run.receipt.group_id)
			run.issuer = lfirst(cell);
	}
	if (run.issuer == NULL)
	{
		run.issuer = open_issuer(run.receipt.group_id);
		*issuers = lappend(*issuers, run.issuer);
	}
	if (!receipt_is_genuine(&run.receipt, run.issuer->group->secret))
		invalid_receipt();
	run.from = run.receipt.offset - run.receipt.gap;
	return run;
}

static void
fenced(const Run *run)
{
	ereport(ERROR,
			(errcode(ERRCODE_TOPICS_FENCED),
			 errmsg("the receipt for offset " INT64_FORMAT
					" in partition %d of topic \"%s\" is no longer valid",
					run->receipt.offset, run->receipt.partition, run->issuer->topic->name),
			 errdetail("Its lane has passed to another member of group \"%s\", or has been moved.",
					   run->issuer->group->name),
			 errhint("Drop the records in hand and poll again.")));
}

PositionStore *
run_lock_lane(const Run *run, LanePosition *position)
{
	const Receipt *receipt = &run->receipt;
	const Issuer  *issuer = run->issuer;
	PositionStore *store = positions_open(issuer->topic, issuer->group, true);

	if (receipt->lane >= issuer->group->lanes ||
		member_list_owner(issuer->member_list, receipt->partition * issuer->group->lanes +
												   receipt->lane) != receipt->member_id)
		fenced(run);
	position_lock(store, receipt->partition, receipt->lane, true, position);
	return store;
}

void
run_check_lease(const Run *run, const LanePosition *position)
{
	if (position->lease != run->receipt.lease || position->member_id != run->receipt.member_id)
		fenced(run);
}
