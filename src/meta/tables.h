/*
 * tables.h
 *	  Opening the tables in schema topics_data, and finding their columns.
 */
#ifndef TOPICS_TABLES_H
#define TOPICS_TABLES_H

#include "commands/trigger.h"
#include "executor/spi.h"
#include "utils/snapshot.h"

#include "meta/invalidation.h"
#include "meta/object_lock.h"
#include "meta/query.h"

#define DATA_SCHEMA	 "topics_data"
#define TOPIC_SCHEMA "topic"

/* What a catalog table's storage and its indexes have before their declared names. */
#define STORAGE_PREFIX "stored_"

#define MAX_CATALOG_COLUMNS 32

typedef struct CatalogColumn
{
	const char *name;
	Oid			type;
} CatalogColumn;

/*
 * A table with the columns that one C file uses.  Arrays of values follow the
 * order of that list, whatever the table's own order, which differs between a
 * fresh database and an updated one.  Define it statically, with CATALOG_TABLE.
 */
typedef struct CatalogTable
{
	const char			*name;
	const CatalogColumn *columns;
	int					 ncolumns;

	/* These are found on first use, and again after an invalidation. */
	Oid		   relid;
	AttrNumber attnums[MAX_CATALOG_COLUMNS];
	uint64	   found_at;
} CatalogTable;

#define CATALOG_TABLE(name, columns) \
	{ \
		name, columns, lengthof(columns) \
	}

extern Oid catalog_schema(void);
extern Oid catalog_relid(const char *name);
extern Oid catalog_storage_relid(const char *name);

/* Refuses a trigger that is not on a relation of ours, whoever may execute its function. */
extern TriggerData *catalog_trigger(FunctionCallInfo fcinfo);
extern void			catalog_find_columns(CatalogTable *table, TupleDesc desc);
extern Relation		catalog_open(CatalogTable *table, LOCKMODE mode);
extern int64		catalog_next_id(const char *sequence);

/* Raises 55000, with the sentence as its detail. */
extern void catalog_damaged(const char *problem) __attribute__((noreturn));

/* These two convert between a row of the open table and the listed columns' values. */
extern void		 catalog_read_row(const CatalogTable *table, TupleTableSlot *row, Datum *values,
								  bool *nulls);
extern HeapTuple catalog_form_row(const CatalogTable *table, Relation relation, const Datum *values,
								  const bool *nulls);

/* Sees all that has committed, at any isolation level.  Unregister it. */
extern Snapshot register_latest_snapshot(void);

#endif
