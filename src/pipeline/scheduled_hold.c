/*
 * scheduled_hold.c
 *	  Keeping a mirror from delivering the scheduled records that its source delivers.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "foreign/foreign.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "meta/catalog_scan.h"
#include "pipeline/scheduled_hold.h"
#include "read/reader.h"
#include "read/watermark.h"

enum
{
	HOLD_TOPIC_ID,
	HOLD_SERVER,
	HOLD_END_OFFSETS
};

static const CatalogColumn hold_columns[] = {
	{"topic_id", INT4OID}, {"server", TEXTOID}, {"end_offsets", INT8ARRAYOID}};

static CatalogTable hold_table = CATALOG_TABLE("scheduled_hold", hold_columns);

/* The caller ends the scan. */
static bool
find_hold(CatalogScan *scan, const Topic *topic)
{
	catalog_scan_begin(scan, &hold_table, "scheduled_hold_pkey", SnapshotSelf, HOLD_TOPIC_ID, 1,
					   &(Datum){Int32GetDatum(topic->id)});
	return catalog_scan_next(scan);
}

void
hold_set(const Topic *topic, const char *server, const int64 *end_offsets)
{
	catalog_execute("DELETE FROM topics_data.scheduled_hold WHERE topic_id = $1",
					INT4_ARG(topic->id));
	catalog_execute("INSERT INTO topics_data.scheduled_hold VALUES ($1, $2, $3)",
					INT4_ARG(topic->id), TEXT_ARG(server),
					INT8S_ARG(end_offsets, topic->layout.width));
}

bool
hold_exists(const Topic *topic)
{
	CatalogScan scan;
	bool		found = find_hold(&scan, topic);

	catalog_scan_end(&scan);
	return found;
}

static bool
has_own_records(const Topic *topic, Snapshot snapshot, ArrayType *end_offsets)
{
	Reader *reader = reader_open(topic, snapshot);
	int		count = array_count(PointerGetDatum(end_offsets));
	bool	found = false;

	for (int p = 0; p < reader->layout->width && !found; p++)
		found =
			high_watermark(reader, p) > (p < count ? ((int64 *) ARR_DATA_PTR(end_offsets))[p] : 0);
	reader_close(reader);
	return found;
}

bool
hold_is_in_force(const Topic *topic, Snapshot snapshot)
{
	CatalogScan scan;
	bool		in_force =
		find_hold(&scan, topic) &&
		OidIsValid(get_foreign_server_oid(TextDatumGetCString(scan.values[HOLD_SERVER]), true)) &&
		!has_own_records(topic, snapshot, DatumGetArrayTypeP(scan.values[HOLD_END_OFFSETS]));

	catalog_scan_end(&scan);
	return in_force;
}

void
hold_release(const Topic *topic)
{
	static int32			 last_topic_id;
	static FullTransactionId last_xid;
	FullTransactionId		 xid = GetCurrentFullTransactionIdIfAny();
	CatalogScan				 scan;

	/* Our lock on the topic keeps a mirror out, so one look serves a whole transaction. */
	if (FullTransactionIdIsValid(xid) && FullTransactionIdEquals(xid, last_xid) &&
		topic->id == last_topic_id)
		return;
	last_topic_id = topic->id;
	last_xid = xid;
	if (find_hold(&scan, topic))
	{
		Relation	   table = catalog_open(&hold_table, RowExclusiveLock);
		TM_FailureData failure;

		/* If another transaction is releasing it, we do not wait to see whether that commits. */
		heap_delete(table, &scan.row->t_self, GetCurrentCommandId(true), InvalidSnapshot, false,
					&failure, false);
		table_close(table, NoLock);
	}
	catalog_scan_end(&scan);
}
