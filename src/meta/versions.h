/*
 * versions.h
 *	  Small, often-changed state, kept as appended versions of a row.
 *
 * A row updated in place gets slower beside an old snapshot, as each look-up
 * walks its dead versions.  Here the primary key is the row's key followed by
 * a bigint column "version", and the newest is read first.  These must be the
 * table's first columns.  Maintenance trims the old versions of the tables
 * that topics_data.catalog_tables() calls versioned.
 *
 * The caller serialises the writers of one key.
 */
#ifndef TOPICS_VERSIONS_H
#define TOPICS_VERSIONS_H

#include "access/genam.h"
#include "executor/tuptable.h"

#include "meta/indexed_table.h"
#include "meta/tables.h"

typedef struct VersionStore
{
	IndexedTable		table;
	LOCKMODE			mode;
	bool				appended;
	IndexScanDesc		scan;
	SnapshotData		dirty;
	TupleTableSlot	   *row;
	int					nkeys;
	const CatalogTable *catalog;

	/* What versions_find found, valid until the next call.  A null reads as 0. */
	Datum values[MAX_CATALOG_COLUMNS];
	bool  nulls[MAX_CATALOG_COLUMNS];
} VersionStore;

typedef struct VersionInfo
{
	int64		  version; /* of the row found, else 0 */
	TransactionId xmin;	   /* of that row */
	TransactionId busy;	   /* another open transaction has written a newer one */
} VersionInfo;

/* AccessShareLock or RowExclusiveLock; the lock is dropped unless we append. */
extern VersionStore *versions_open(CatalogTable *table, LOCKMODE mode);
extern void			 versions_close(VersionStore *store);

/*
 * Finds the newest version that is committed or ours, whatever the snapshot.
 * "at_least" is a version known to be no newer than that, or 0.
 */
extern bool versions_find(VersionStore *store, const Datum *key, int64 at_least, VersionInfo *info);

/* "values" has every column, with the version one past the newest. */
extern void versions_append(VersionStore *store, Datum *values, bool *nulls);

#endif
