/*
 * pending_offsets.c
 *	  Offsets that a group gets if an open Kafka transaction commits.
 *
 * They are packed into the row of the transactional id.  To find them from the
 * group's side, each producer is listed once under every group that it has
 * sent offsets to.  That entry outlasts its transactions, so they leave no dead
 * rows for a look-up to walk.  But some programs take a new id for each
 * transaction, so in a group with many entries a commit deletes its own.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "group/pending_offsets.h"
#include "meta/catalog_scan.h"

#define HEADER_BYTES ((int) offsetof(PendingOffset, metadata))

#define MAX_LASTING_COMMITTERS 100

enum
{
	COLUMN_GROUP_ID,
	COLUMN_PRODUCER_ID,
	COLUMN_TRANSACTIONAL_ID
};

static const CatalogColumn committer_columns[] = {
	[COLUMN_GROUP_ID] = {"group_id", INT4OID},
	[COLUMN_PRODUCER_ID] = {"producer_id", INT8OID},
	[COLUMN_TRANSACTIONAL_ID] = {"transactional_id", TEXTOID},
};

static CatalogTable committer_table = CATALOG_TABLE("transactional_committer", committer_columns);

PendingOffset *
pending_offset_new(int32 group_id, int partition, int64 offset, int32 leader_epoch, Bytes metadata)
{
	int32		   bytes = Max(metadata.len, 0);
	PendingOffset *pending = palloc(sizeof(PendingOffset) + bytes);

	*pending = (PendingOffset){group_id, partition, offset, leader_epoch, bytes};
	if (bytes > 0)
		memcpy(pending->metadata, metadata.data, bytes);
	return pending;
}

int
pending_offset_size(const PendingOffset *offset)
{
	return HEADER_BYTES + offset->metadata_bytes;
}

PendingOffset *
pending_offset_read(Bytes *packed)
{
	PendingOffset header;
	Bytes		  metadata;

	if (packed->len < HEADER_BYTES)
		return NULL;
	memcpy(&header, packed->data, HEADER_BYTES);
	metadata = (Bytes){packed->data + HEADER_BYTES, header.metadata_bytes};
	if (header.partition < 0 || metadata.len < 0 || metadata.len > packed->len - HEADER_BYTES)
		return NULL;
	*packed = (Bytes){metadata.data + metadata.len, packed->len - HEADER_BYTES - metadata.len};
	return pending_offset_new(header.group_id, header.partition, header.offset, header.leader_epoch,
							  metadata);
}

List *
pending_offsets_unpack(const TransactionalId *id)
{
	List *offsets = NIL;

	for (Bytes packed = id->offsets; packed.len > 0;)
	{
		offsets = lappend(offsets, pending_offset_read(&packed));
		if (llast(offsets) == NULL)
			catalog_damaged(
				psprintf("The offsets of Kafka transactional id \"%s\" are unreadable.", id->name));
	}
	return offsets;
}

/* The names of the ids listed under a group, or with two keys only one producer's. */
static List *
find_committers(int nkeys, const Datum *keys, int most)
{
	Snapshot	snapshot = register_latest_snapshot();
	List	   *names = NIL;
	CatalogScan scan;

	catalog_scan_begin(&scan, &committer_table, "transactional_committer_pkey", snapshot,
					   COLUMN_GROUP_ID, nkeys, keys);
	while (list_length(names) < most && catalog_scan_next(&scan))
		names = lappend(names, TextDatumGetCString(scan.values[COLUMN_TRANSACTIONAL_ID]));
	catalog_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	return names;
}

static void
list_committer(const TransactionalId *id, int32 group_id)
{
	int64 producer_id = id->current.producer_id;

	if (find_committers(2, (Datum[]){Int32GetDatum(group_id), Int64GetDatum(producer_id)}, 1) ==
		NIL)
		catalog_execute("INSERT INTO topics_data.transactional_committer"
						" (group_id, producer_id, transactional_id) VALUES ($1, $2, $3)",
						INT4_ARG(group_id), INT8_ARG(producer_id), TEXT_ARG(id->name));
}

void
pending_offsets_applied(const TransactionalId *id, int32 group_id)
{
	List *names = find_committers(1, &(Datum){Int32GetDatum(group_id)}, MAX_LASTING_COMMITTERS + 1);

	if (list_length(names) > MAX_LASTING_COMMITTERS)
		catalog_execute("DELETE FROM topics_data.transactional_committer"
						" WHERE group_id = $1 AND producer_id = $2",
						INT4_ARG(group_id), INT8_ARG(id->current.producer_id));
}

/* Orders indexes into a list of offsets by group and partition, and then the latest first. */
static int
compare_indexes(const void *a, const void *b, void *offsets)
{
	const PendingOffset *left = list_nth(offsets, *(const int *) a);
	const PendingOffset *right = list_nth(offsets, *(const int *) b);

	if (left->group_id != right->group_id)
		return left->group_id < right->group_id ? -1 : 1;
	if (left->partition != right->partition)
		return left->partition - right->partition;
	return *(const int *) b - *(const int *) a;
}

void
pending_offsets_add(TransactionalId *id, List *added)
{
	MemoryContext		 caller = MemoryContextSwitchTo(CurTransactionContext);
	List				*offsets = list_concat(pending_offsets_unpack(id), added);
	int					 count = list_length(offsets);
	int					*order = palloc(count * sizeof(int));
	const PendingOffset *previous = NULL;
	StringInfoData		 packed;

	for (int i = 0; i < count; i++)
		order[i] = i;
	qsort_arg(order, count, sizeof(int), compare_indexes, offsets);
	initStringInfo(&packed);
	for (int i = 0; i < count; i++)
	{
		const PendingOffset *offset = list_nth(offsets, order[i]);
		bool				 new_group = previous == NULL || previous->group_id != offset->group_id;

		if (new_group)
			list_committer(id, offset->group_id);
		if (new_group || previous->partition != offset->partition)
			appendBinaryStringInfo(&packed, (const char *) offset, pending_offset_size(offset));
		previous = offset;
	}
	id->offsets = (Bytes){packed.data, packed.len};
	MemoryContextSwitchTo(caller);
}

Bitmapset *
pending_offset_partitions(const ConsumerGroup *group)
{
	MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);
	List		 *names = find_committers(1, &(Datum){Int32GetDatum(group->id)}, PG_INT32_MAX);
	MemoryContext context =
		AllocSetContextCreate(CurTransactionContext, "pending offsets", ALLOCSET_DEFAULT_SIZES);
	Bitmapset *partitions = NULL;
	ListCell  *name;

	foreach (name, names)
	{
		TransactionalId *id;
		List			*offsets;
		ListCell		*cell;

		MemoryContextSwitchTo(context);
		id = transactional_id_read(lfirst(name));
		offsets = id != NULL ? pending_offsets_unpack(id) : NIL;
		MemoryContextSwitchTo(caller);
		CHECK_FOR_INTERRUPTS();
		foreach (cell, offsets)
		{
			const PendingOffset *offset = lfirst(cell);

			if (offset->group_id == group->id)
				partitions = bms_add_member(partitions, offset->partition);
		}
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return partitions;
}
