/*
 * scan_pages.c
 *	  Running another node's pruned scan of one partition, a page of records at a time.
 *
 * Requests and pages are made of varints, and of bytes that start with their length.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "batch/varint.h"
#include "cluster/request.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "read/offset_search.h"
#include "table/prune.h"
#include "table/scan_pages.h"

/* Pages grow, so that a LIMIT fetches little and a long scan asks seldom. */
#define FIRST_PAGE_BYTES (8 * 1024)
#define MAX_PAGE_BYTES	 (512 * 1024)

typedef struct PagedScan
{
	Snapshot	snapshot;
	PrunedScan *pruned;
	Selection	selection;
	int			columns;
	int			page_bytes;
} PagedScan;

static void
append_number(StringInfo out, int64 number)
{
	enlargeStringInfo(out, MAX_VARLONG_SIZE);
	out->len = (int) (put_varint(out->data + out->len, number) - out->data);
}

static void
append_sized(StringInfo out, Bytes bytes)
{
	enlargeStringInfo(out, (int) sized_bytes_size(bytes));
	out->len = (int) (put_sized_bytes(out->data + out->len, bytes) - out->data);
}

static void
require_whole(bool is_whole)
{
	if (unlikely(!is_whole))
		ereport(ERROR, (errcode(ERRCODE_PROTOCOL_VIOLATION),
						errmsg("another node has sent a scan's message that is cut short"),
						errhint("Install the same version of pg_topics on every node.")));
}

static int64
take_number(Bytes *in)
{
	const char *end = in->data + in->len;
	int64		number;

	require_whole(get_varlong(&in->data, end, &number));
	in->len = (int32) (end - in->data);
	return number;
}

static Bytes
take_sized(Bytes *in)
{
	const char *end = in->data + in->len;
	Bytes		bytes = NULL_BYTES;

	require_whole(get_sized_bytes(&in->data, end, &bytes));
	in->len = (int32) (end - in->data);
	return bytes;
}

static void
append_set(StringInfo out, const IntSet *set)
{
	append_number(out, set->min);
	append_number(out, set->max);
	append_number(out, set->members != NULL ? set->nmembers : -1);
	for (int i = 0; set->members != NULL && i < set->nmembers; i++)
		append_number(out, set->members[i]);
}

static IntSet
take_set(Bytes *in)
{
	IntSet set = {0};

	set.min = take_number(in);
	set.max = take_number(in);
	set.nmembers = (int) take_number(in);
	if (set.nmembers >= 0)
		set.members = palloc(sizeof(int64) * set.nmembers);
	for (int i = 0; i < set.nmembers; i++)
		set.members[i] = take_number(in);
	return set;
}

Bytes
page_request(const Selection *selection, int partition, bool descending, int columns)
{
	StringInfoData out;

	initStringInfo(&out);
	append_number(&out, partition);
	append_number(&out, descending);
	append_number(&out, columns);
	append_set(&out, &selection->offsets);
	append_set(&out, &selection->times);
	append_number(&out, selection->by_time);
	append_number(&out, selection->by_key ? selection->nkeys : -1);
	for (int i = 0; selection->by_key && i < selection->nkeys; i++)
	{
		append_sized(&out, selection->keys[i].bytes);
		append_number(&out, selection->keys[i].hash);
	}
	return (Bytes){out.data, out.len};
}

static void
take_selection(Bytes *request, Selection *selection)
{
	int nkeys;

	selection->offsets = take_set(request);
	selection->times = take_set(request);
	selection->by_time = take_number(request) != 0;
	nkeys = (int) take_number(request);
	selection->by_key = nkeys >= 0;
	selection->nkeys = Max(nkeys, 0);
	selection->keys = palloc(sizeof(SelectedKey) * selection->nkeys);
	for (int i = 0; i < nkeys; i++)
	{
		selection->keys[i].bytes = take_sized(request);
		selection->keys[i].hash = (uint32) take_number(request);
	}
}

void
page_add_record(StringInfo page, const Record *record, int columns)
{
	append_number(page, record->offset);
	append_number(page, columns & (1 << COLUMN_TS) ? record->timestamp : 0);
	append_sized(page, columns & (1 << COLUMN_KEY) ? record->key : NULL_BYTES);
	append_sized(page, columns & (1 << COLUMN_VALUE) ? record->value : NULL_BYTES);
	append_sized(page, columns & (1 << COLUMN_HEADERS) ? record->headers : NULL_BYTES);
}

void
page_take_record(Bytes *page, Record *record)
{
	record->offset = take_number(page);
	record->timestamp = take_number(page);
	record->key = take_sized(page);
	record->value = take_sized(page);
	record->headers = take_sized(page);
}

static bool
owns_as_of(const Topic *topic, Snapshot snapshot, int partition)
{
	const Layout *layout = topic_layout(topic, snapshot);

	return layout->nsegments > 0 && layout_owns(layout, partition);
}

/* Returns NULL unless this node owns the partition.  It may have come since the snapshot. */
static PagedScan *
begin_pages(const Topic *topic, Bytes request)
{
	PagedScan *scan = palloc(sizeof(PagedScan));
	int		   partition = (int) take_number(&request);

	topic_check_partition(topic, partition, topic->layout.width);
	scan->snapshot = owns_as_of(topic, GetActiveSnapshot(), partition)
						 ? RegisterSnapshot(GetActiveSnapshot())
						 : register_latest_snapshot();
	if (!owns_as_of(topic, scan->snapshot, partition))
	{
		UnregisterSnapshot(scan->snapshot);
		return NULL;
	}
	scan->pruned = pruned_scan_open(topic, scan->snapshot);
	scan->pruned->order.offsets_descend = take_number(&request) != 0;
	scan->columns = (int) take_number(&request);
	scan->pruned->offsets_only =
		(scan->columns & ~(1 << COLUMN_PARTITION | 1 << COLUMN_OFFSET)) == 0;
	scan->page_bytes = FIRST_PAGE_BYTES;
	selection_init(&scan->selection, topic);
	scan->selection.partitions = (IntSet){.min = partition, .max = partition};
	take_selection(&request, &scan->selection);
	pruned_scan_start(scan->pruned, &scan->selection);
	return scan;
}

static void
end_pages(Datum argument)
{
	PagedScan *scan = (PagedScan *) DatumGetPointer(argument);

	pruned_scan_close(scan->pruned);
	UnregisterSnapshot(scan->snapshot);
}

static char
fill_page(PagedScan *scan, StringInfo page)
{
	Record record;

	while (page->len < scan->page_bytes)
	{
		if (!pruned_scan_next(scan->pruned, &record))
			return PAGE_LAST;
		page_add_record(page, &record, scan->columns);
	}
	scan->page_bytes = Min(4 * scan->page_bytes, MAX_PAGE_BYTES);
	return PAGE_MORE;
}

/* Its one caller closes the cursor after a page that is not PAGE_MORE. */
PG_FUNCTION_INFO_V1(topics_scan_pages);
Datum
topics_scan_pages(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;
	StringInfoData	 page;
	char			 kind;

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;

		call = SRF_FIRSTCALL_INIT();
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		call->user_fctx = begin_pages(request_topic(fcinfo, TOPIC_READ),
									  bytes_from_bytea(PointerGetDatum(PG_GETARG_BYTEA_P_COPY(1))));
		MemoryContextSwitchTo(caller);
		if (call->user_fctx != NULL)
			RegisterExprContextCallback(((ReturnSetInfo *) fcinfo->resultinfo)->econtext, end_pages,
										PointerGetDatum(call->user_fctx));
	}
	call = SRF_PERCALL_SETUP();
	initStringInfo(&page);
	appendStringInfoSpaces(&page, VARHDRSZ + 1);
	kind = call->user_fctx != NULL ? fill_page(call->user_fctx, &page) : PAGE_NOT_OWNER;
	page.data[VARHDRSZ] = kind;
	SET_VARSIZE(page.data, page.len);
	SRF_RETURN_NEXT(call, PointerGetDatum(page.data));
}

/* The partitions that are not ruled out: those with strays, and those that are not here. */
PG_FUNCTION_INFO_V1(topics_partitions_with_strays);
Datum
topics_partitions_with_strays(PG_FUNCTION_ARGS)
{
	Topic  *topic = request_topic(fcinfo, TOPIC_READ);
	Reader *reader = reader_open(topic, GetActiveSnapshot());
	int64  *partitions = palloc(sizeof(int64) * topic->layout.width);
	int		count = 0;

	for (int partition = 0; partition < topic->layout.width; partition++)
	{
		bool may_have = reader->layout->nsegments == 0 || !layout_owns(reader->layout, partition);
		RunningSummary summary;

		for (int i = 0; !may_have && i < reader->layout->nsegments; i++)
			may_have = segment_summary(reader, i, partition, &summary) && summary.strays;
		if (may_have)
			partitions[count++] = partition;
	}
	reader_close(reader);
	return int64_array(partitions, count);
}
