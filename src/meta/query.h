/*
 * query.h
 *	  Running SQL as the extension's owner.
 */
#ifndef TOPICS_QUERY_H
#define TOPICS_QUERY_H

#include "executor/spi.h"

#include "util/arrays.h"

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
#define TIME_ARG(v)		((SqlArg){TIMESTAMPTZOID, Int64GetDatum(v), (v) == 0}) /* 0 is null */
#define BOOL_ARG(v)		((SqlArg){BOOLOID, BoolGetDatum(v), false})
#define TEXT_ARG(v)		((SqlArg){TEXTOID, CStringGetTextDatum(v), false})
#define JSONB_ARG(v)	((SqlArg){JSONBOID, PointerGetDatum(v), false})
#define INT8S_ARG(v, n) ((SqlArg){INT8ARRAYOID, int64_array(v, n), false})

/*
 * Runs one statement as the extension's owner on the latest snapshot, and
 * returns the number of rows.  Not for hot paths.  One text must always
 * have arguments of the same types, as its plan is kept.  catalog_query also calls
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

#endif
