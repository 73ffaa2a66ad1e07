/*
 * catalog_scan.h
 *	  Reading the rows of a catalog table that have a given key, without SQL.
 */
#ifndef TOPICS_CATALOG_SCAN_H
#define TOPICS_CATALOG_SCAN_H

#include "access/genam.h"

#include "meta/tables.h"

typedef struct CatalogScan
{
	const CatalogTable *table;
	SysScanDesc			scan;
	Snapshot			filter; /* or NULL, if the scan applies the snapshot */

	/* The current row, and its listed columns.  A null reads as 0. */
	HeapTuple row;
	Datum	  values[MAX_CATALOG_COLUMNS];
	bool	  nulls[MAX_CATALOG_COLUMNS];
} CatalogScan;

/* The keys are for "nkeys" of the listed columns from "first_column" on, which lead the index. */
extern void catalog_scan_begin(CatalogScan *scan, CatalogTable *table, const char *index,
							   Snapshot snapshot, int first_column, int nkeys, const Datum *keys);

/* The same, where the last key may be a bound on a bigint column. */
extern void catalog_scan_begin_at(CatalogScan *scan, CatalogTable *table, const char *index,
								  Snapshot snapshot, int first_column, int nkeys, const Datum *keys,
								  StrategyNumber last_strategy);
extern bool catalog_scan_next(CatalogScan *scan);
extern void catalog_scan_end(CatalogScan *scan);

#endif
