/*
 * cluster_scan.c
 *	  A pruned scan of a distributed topic, which reads each partition at its owner.
 *
 * It takes no placement lock.  One node gives all of a partition under one snapshot in
 * which it is the owner, or else says that it is not, and we look at the map again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "cluster/call.h"
#include "meta/tables.h"
#include "table/cluster_scan.h"
#include "table/scan_pages.h"

/* The nodes' maps differ only while a move commits. */
#define MOVE_PATIENCE_MS 5000
#define MOVE_PAUSE_MS	 10

struct ClusterScan
{
	PrunedScan		*pruned;
	const Topic		*topic;
	int				 columns;
	const Selection *selection;
	int64			 next_partition;
	MemoryContext	 context;

	/* The current partition is read either here or from pages. */
	int			  partition;
	bool		  is_local;
	Selection	  local;
	int			  node;
	char		 *cursor;
	char		  page_kind;
	Bytes		  page;
	MemoryContext page_context;

	List	  *asked_for_strays; /* nodes */
	Bitmapset *strays;			 /* partitions */
};

ClusterScan *
cluster_scan_open(PrunedScan *pruned, int columns)
{
	static uint64 cursors;
	ClusterScan	 *scan = palloc0(sizeof(ClusterScan));

	if (topic_is_distributed(pruned->reader->topic) && IsInParallelMode())
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("cannot read distributed topic \"%s\" during a parallel query",
							   pruned->reader->topic->name),
						errhint("Declare the function that reads it PARALLEL UNSAFE.")));
	scan->pruned = pruned;
	scan->topic = pruned->reader->topic;
	scan->columns = columns;
	scan->context = CurrentMemoryContext;
	scan->cursor = psprintf("pg_topics scan %d " UINT64_FORMAT, MyProcPid, ++cursors);
	scan->page_kind = PAGE_LAST;
	scan->page_context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics page", ALLOCSET_DEFAULT_SIZES);
	return scan;
}

static void
take_page(HeapTuple row, TupleDesc desc, void *context)
{
	ClusterScan *scan = context;
	bool		 isnull;
	Datum		 page = heap_getattr(row, 1, desc, &isnull);

	if (isnull)
		return;
	scan->page = bytes_from_bytea(PointerGetDatum(DatumGetByteaPCopy(page)));
	scan->page_kind = *scan->page.data++;
	scan->page.len--;
}

/* Starts with a request, and continues with none.  With no topic it ends the owner's scan. */
static void
ask_for_page(ClusterScan *scan, const char *topic, Bytes request)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->page_context);

	MemoryContextReset(scan->page_context);
	scan->page.len = 0;
	scan->page_kind = PAGE_LAST;
	catalog_query(
		"SELECT decode(page, 'hex') FROM topics_data.ask_node($1,"
		" 'SELECT topics_data.next_page($1[1]::refcursor, $1[2], decode($1[3], ''hex''))',"
		" ARRAY[$2, nullif($3, ''), nullif(encode($4, 'hex'), '')]) page",
		SQL_ARGS(INT4_ARG(scan->node), TEXT_ARG(scan->cursor), TEXT_ARG(topic),
				 ((SqlArg){BYTEAOID, PointerGetDatum(bytes_to_bytea(request))})),
		take_page, scan);
	MemoryContextSwitchTo(caller);
}

void
cluster_scan_leave_partition(ClusterScan *scan)
{
	if (scan->page_kind == PAGE_MORE)
		ask_for_page(scan, "", (Bytes){"", 0});
	scan->page.len = 0;
	scan->is_local = false;
}

void
cluster_scan_close(ClusterScan *scan)
{
	cluster_scan_leave_partition(scan);
	MemoryContextDelete(scan->page_context);
}

void
cluster_scan_start(ClusterScan *scan, const Selection *selection)
{
	cluster_scan_leave_partition(scan);
	scan->selection = selection;
	scan->next_partition =
		scan->pruned->order.partitions_descend ? scan->topic->layout.width - 1 : 0;
	if (selection_is_empty(selection) || scan->pruned->reader->layout->nsegments == 0)
		scan->next_partition = -1;
}

static void
take_stray(HeapTuple row, TupleDesc desc, void *context)
{
	ClusterScan *scan = context;
	bool		 isnull;
	int			 partition = DatumGetInt32(heap_getattr(row, 1, desc, &isnull));

	if (scan->topic->layout.owners[partition] == scan->node)
		scan->strays = bms_add_member(scan->strays, partition);
}

static bool
ask_for_strays(void *argument)
{
	ClusterScan *scan = argument;

	catalog_query("SELECT unnest(a::int[]) FROM topics_data.ask_node($1,"
				  " 'SELECT topics_data.partitions_with_strays($1[1])::text', ARRAY[$2]) a",
				  SQL_ARGS(INT4_ARG(scan->node), TEXT_ARG(scan->topic->name)), take_stray, scan);
	return true;
}

/*
 * Only its owner knows whether a partition has keys that hash to another.  Few have,
 * so a node that does not answer gives a warning, and does not fail every look-up.
 */
static bool
may_have_keys(ClusterScan *scan)
{
	MemoryContext caller;

	if (selection_hashes_to(scan->selection, scan->partition, scan->topic->layout.partitions))
		return true;
	if (!list_member_int(scan->asked_for_strays, scan->node))
	{
		caller = MemoryContextSwitchTo(scan->context);
		scan->asked_for_strays = lappend_int(scan->asked_for_strays, scan->node);
		try_node(scan->node, ask_for_strays, scan);
		MemoryContextSwitchTo(caller);
	}
	return bms_is_member(scan->partition, scan->strays);
}

static void
start_at_owner(ClusterScan *scan)
{
	Bytes request = page_request(scan->selection, scan->partition,
								 scan->pruned->order.offsets_descend, scan->columns);

	keep_transactions_open();
	for (int waited = 0;; waited += MOVE_PAUSE_MS)
	{
		ask_for_page(scan, scan->topic->name, request);
		if (scan->page_kind != PAGE_NOT_OWNER)
			break;
		if (waited >= MOVE_PATIENCE_MS)
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("partition %d of topic \"%s\" is moving to another node",
								   scan->partition, scan->topic->name),
							errhint("Retry the transaction.")));
		pg_usleep(waited > 0 ? MOVE_PAUSE_MS * 1000L : 0);
		CHECK_FOR_INTERRUPTS();
		AcceptInvalidationMessages();
		scan->node = (int) topic_latest(scan->topic)->layout.owners[scan->partition];
	}
	pfree((char *) request.data);
}

static bool
enter_next_partition(ClusterScan *scan)
{
	bool  down = scan->pruned->order.partitions_descend;
	int64 partition = scan->next_partition;

	if (partition < 0 || !intset_round(&scan->selection->partitions, &partition, down) ||
		partition >= scan->pruned->reader->layout->width)
		return false;
	scan->partition = (int) partition;
	scan->next_partition = down ? partition - 1 : partition + 1;
	scan->is_local = layout_owns(scan->pruned->reader->layout, scan->partition);
	if (scan->is_local)
	{
		scan->local = *scan->selection;
		scan->local.partitions = (IntSet){.min = partition, .max = partition};
		pruned_scan_start(scan->pruned, &scan->local);
		return true;
	}
	scan->node = (int) scan->topic->layout.owners[partition];
	if (!scan->selection->by_key || may_have_keys(scan))
		start_at_owner(scan);
	return true;
}

bool
cluster_scan_next(ClusterScan *scan, Record *record)
{
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (scan->is_local && pruned_scan_next(scan->pruned, record))
			return true;
		scan->is_local = false;
		if (scan->page.len > 0)
		{
			page_take_record(&scan->page, record);
			scan->pruned->partition = scan->partition;
			return true;
		}
		if (scan->page_kind == PAGE_MORE)
			ask_for_page(scan, scan->topic->name, (Bytes){"", 0});
		else if (!enter_next_partition(scan))
			return false;
	}
}
