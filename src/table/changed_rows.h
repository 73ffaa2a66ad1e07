/*
 * changed_rows.h
 *	  The row versions of a heap that one snapshot sees and another does not.
 */
#ifndef TOPICS_CHANGED_ROWS_H
#define TOPICS_CHANGED_ROWS_H

#include "storage/itemptr.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

/* In ascending order. */
typedef struct RowIds
{
	ItemPointerData *ids;
	Size			 count;
	Size			 capacity;
} RowIds;

typedef struct ChangedRows
{
	RowIds gone;  /* only the earlier snapshot sees these */
	RowIds added; /* and only the later these */
} ChangedRows;

/* The earlier snapshot must be registered, and the table must have no writer but us. */
extern ChangedRows changed_rows_find(Relation table, Snapshot earlier, Snapshot later);

/* Returns the id's index, or -1. */
extern int64 row_ids_search(const RowIds *rows, ItemPointer id);

#endif
