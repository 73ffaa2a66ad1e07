/*
 * erased.c
 *	  The list of records that are erased, and still in their segments.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"

#include "meta/catalog_scan.h"
#include "meta/indexed_table.h"
#include "read/erased.h"

enum
{
	ERASED_TOPIC_ID,
	ERASED_PARTITION,
	ERASED_OFFSET,
	ERASED_ERASURE,
	ERASED_COLUMNS
};

static const CatalogColumn erased_columns[] = {
	[ERASED_TOPIC_ID] = {"topic_id", INT4OID},
	[ERASED_PARTITION] = {"partition", INT4OID},
	[ERASED_OFFSET] = {"record_offset", INT8OID},
	[ERASED_ERASURE] = {"erasure", INT8OID},
};

static CatalogTable erased_table = CATALOG_TABLE("erased", erased_columns);

int64
erased_next(ErasedList *list, int partition, int64 from)
{
	Datum key[] = {Int32GetDatum(list->topic_id), Int32GetDatum(partition), Int64GetDatum(from)};
	int64 next = NONE_ERASED;
	CatalogScan scan;

	if (partition == list->partition && list->from <= from && from <= list->next)
		return list->next;

	catalog_scan_begin_at(&scan, &erased_table, "erased_pkey", list->snapshot, ERASED_TOPIC_ID,
						  lengthof(key), key, BTGreaterEqualStrategyNumber);

	/* With ignore_system_indexes, which any client may set, the rows come in no order. */
	while ((next == NONE_ERASED || IgnoreSystemIndexes) && catalog_scan_next(&scan))
		next = Min(next, DatumGetInt64(scan.values[ERASED_OFFSET]));
	catalog_scan_end(&scan);

	list->partition = partition;
	list->from = from;
	return list->next = next;
}

const char *
erased_remove(ErasedList *list, int partition, int64 base_offset, Codec codec, Batch *batch)
{
	Batch		 original = *batch;
	BatchDecoder decoder;
	BatchBuilder builder;
	Record		 record;

	batch_builder_init(&builder);
	batch_decoder_open(&decoder, &original, base_offset, makeStringInfo());
	while (batch_decoder_next(&decoder, &record))
	{
		CHECK_FOR_INTERRUPTS();
		if (!is_erased(list, partition, record.offset))
			batch_builder_add(&builder, &record, (int32) (record.offset - base_offset));
	}
	batch_builder_finish(&builder, codec, makeStringInfo(), batch);
	batch_inherit_header(batch, &original);
	return decoder.error;
}

void
erased_add(int32 topic_id, int partition, int64 offset, int64 erasure)
{
	Datum values[] = {Int32GetDatum(topic_id), Int32GetDatum(partition), Int64GetDatum(offset),
					  Int64GetDatum(erasure)};
	IndexedTable table = indexed_open_catalog(&erased_table, RowExclusiveLock);
	HeapTuple	 tuple =
		catalog_form_row(&erased_table, table.heap, values, (bool[ERASED_COLUMNS]){0});

	indexed_insert(table, tuple, values);
	indexed_close(table, NoLock);
	heap_freetuple(tuple);
}
