/*
 * tables.h
 *	  Access to the tables in schema topics_data.
 */
#ifndef TOPICS_TABLES_H
#define TOPICS_TABLES_H

#include "executor/spi.h"
#include "utils/snapshot.h"

#include "meta/invalidation.h"
#include "util/arrays.h"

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

extern Oid		catalog_relid(const char *name);
extern Oid		catalog_storage_relid(const char *name);
extern void		catalog_find_columns(CatalogTable *table, TupleDesc desc);
extern Relation catalog_open(CatalogTable *table, LOCKMODE mode);
extern int64	catalog_next_id(const char *sequence);

/* Raises 55000, with the sentence as its detail. */
extern void catalog_damaged(const char *problem) __attribute__((noreturn));

/* These two convert between a row of the open table and the listed columns' values. */
extern void		 catalog_read_row(const CatalogTable *table, TupleTableSlot *row, Datum *values,
								  bool *nulls);
extern HeapTuple catalog_form_row(const CatalogTable *table, Relation relation, const Datum *values,
								  const bool *nulls);

/* Sees all that has committed, at any isolation level.  Unregister it. */
extern Snapshot register_latest_snapshot(void);

/* Acting as the extension's owner, with a pinned search_path. */
typedef struct SavedUser
{
	Oid user;
	int security_context;
	int guc_level;
} SavedUser;

extern SavedUser become_catalog_owner(void);
extern void		 restore_user(SavedUser saved);

typedef struct SqlArg
{
	Oid	  type;
	Datum value;
	bool  isnull;
} SqlArg;

#define INT4_ARG(v)		((SqlArg){INT4OID, Int32GetDatum(v), false})
#define INT8_ARG(v)		((SqlArg){INT8OID, Int64GetDatum(v), false})
#define OID_ARG(v)		((SqlArg){OIDOID, ObjectIdGetDatum(v), false})
#define BOOL_ARG(v)		((SqlArg){BOOLOID, BoolGetDatum(v), false})
#define TEXT_ARG(v)		((SqlArg){TEXTOID, CStringGetTextDatum(v), false})
#define JSONB_ARG(v)	((SqlArg){JSONBOID, PointerGetDatum(v), false})
#define INT8S_ARG(v, n) ((SqlArg){INT8ARRAYOID, int64_array(v, n), false})

/*
 * Runs one statement as the extension's owner on the latest snapshot, and
 * returns the number of rows.  Not for hot paths.  catalog_query also calls
 * "each_row" for every row of the result, in the caller's memory context.
 */
typedef void (*RowCallback)(HeapTuple row, TupleDesc desc, void *context);

extern uint64 catalog_query(const char *sql, const SqlArg *args, int nargs, RowCallback each_row,
							void *context);

/* The same, whatever the extension's version, for a query of PostgreSQL's own catalogs. */
extern uint64 run_query(const char *sql, const SqlArg *args, int nargs, RowCallback each_row,
						void *context);

/* The first column of the result: a list of integers, or else of OIDs. */
extern List *catalog_query_ids(const char *sql, const SqlArg *args, int nargs);

/* The raw parse tree, for a command that we run below SQL. */
extern void *parse_statement(const char *sql);

#define SQL_ARGS(...) \
	((SqlArg[]){__VA_ARGS__}), (int) (sizeof((SqlArg[]){__VA_ARGS__}) / sizeof(SqlArg))
#define catalog_execute(sql, ...) catalog_query(sql, SQL_ARGS(__VA_ARGS__), NULL, NULL)

/*
 * Transaction-level locks on things that are not relations.  They show in
 * pg_locks as advisory locks with these values in objsubid.
 */
typedef enum ObjectLockKind
{
	LOCK_TOPIC_NAME = 0x7400,
	LOCK_PRODUCER,
	LOCK_GROUP,
	LOCK_NEW_GROUP,
	LOCK_LANE,
	LOCK_MEMBER_LIST,
	LOCK_MEMBER,
	LOCK_MAINTENANCE,
	LOCK_DEFINITION
} ObjectLockKind;

/* Stands for a name in a lock.  Two names that collide only wait for each other. */
extern uint32 name_hash(const char *name);

extern bool object_lock(ObjectLockKind kind, uint32 id, uint32 subid, LOCKMODE mode, bool wait);
extern void object_unlock(ObjectLockKind kind, uint32 id, uint32 subid, LOCKMODE mode);

#endif
