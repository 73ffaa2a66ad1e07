/*
 * compat.h
 *	  Every difference between PostgreSQL 15, 16, 17 and 18 that we meet.
 *
 * The Makefile includes it in every file.
 */
#ifndef TOPICS_COMPAT_H
#define TOPICS_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "pg_topics needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* We build with hidden symbols, and 15's macro does not export the function itself. */
#if PG_VERSION_NUM < 160000
#include "fmgr.h"
#undef PG_FUNCTION_INFO_V1
#define PG_FUNCTION_INFO_V1(name) \
	extern PGDLLEXPORT Datum				  name(PG_FUNCTION_ARGS); \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##name(void); \
	const Pg_finfo_record					 *pg_finfo_##name(void) \
	{ \
		static const Pg_finfo_record info = {1}; \
		return &info; \
	} \
	extern int no_such_variable
#endif

/* 16 adds the number of partitions. */
#if PG_VERSION_NUM >= 160000
#define define_index_compat(table, stmt) \
	DefineIndex(table, stmt, InvalidOid, InvalidOid, InvalidOid, -1, false, false, false, false, \
				true)
#else
#define define_index_compat(table, stmt) \
	DefineIndex(table, stmt, InvalidOid, InvalidOid, InvalidOid, false, false, false, false, true)
#endif

/* 16 checks privileges on all kinds of object with one function. */
#if PG_VERSION_NUM >= 160000
#define namespace_aclcheck_compat(schema, role, mode) \
	object_aclcheck(NamespaceRelationId, schema, role, mode)
#define function_aclcheck_compat(function, role, mode) \
	object_aclcheck(ProcedureRelationId, function, role, mode)
#define tablespace_aclcheck_compat(tablespace, role, mode) \
	object_aclcheck(TableSpaceRelationId, tablespace, role, mode)
#else
#define namespace_aclcheck_compat(schema, role, mode)  pg_namespace_aclcheck(schema, role, mode)
#define function_aclcheck_compat(function, role, mode) pg_proc_aclcheck(function, role, mode)
#define tablespace_aclcheck_compat					   pg_tablespace_aclcheck
#endif

/*
 * 16 can add many pages to a table at once.  Until 16.3, an insert then failed
 * on a free page that a crash had cut off the file.
 */
#define HAVE_BULK_EXTENSION (PG_VERSION_NUM >= 160003)

/* On 15, Linux's fallocate can do the same. */
#if PG_VERSION_NUM < 160000 && defined(__linux__)
#define CAN_RESERVE_IN_FILE 1
#else
#define CAN_RESERVE_IN_FILE 0
#endif

/* 17 lets the caller supply the lexer's memory. */
#if PG_VERSION_NUM >= 170000
#define make_json_lexer_compat(json, length) \
	makeJsonLexContextCstringLen(NULL, json, length, PG_UTF8, false)
#else
#define make_json_lexer_compat(json, length) \
	makeJsonLexContextCstringLen((char *) (json), length, PG_UTF8, false)
#endif

/* 17 adds the clauses of a join, and 18 a count of disabled nodes. */
#if PG_VERSION_NUM >= 180000
#define foreignscan_path_compat(root, rel, rows, startup, total, pathkeys, outer, items) \
	create_foreignscan_path(root, rel, NULL, rows, 0, startup, total, pathkeys, outer, NULL, NIL, \
							items)
#elif PG_VERSION_NUM >= 170000
#define foreignscan_path_compat(root, rel, rows, startup, total, pathkeys, outer, items) \
	create_foreignscan_path(root, rel, NULL, rows, startup, total, pathkeys, outer, NULL, NIL, \
							items)
#else
#define foreignscan_path_compat(root, rel, rows, startup, total, pathkeys, outer, items) \
	create_foreignscan_path(root, rel, NULL, rows, startup, total, pathkeys, outer, NULL, items)
#endif

/* 16 drops the nullable relations. */
#if PG_VERSION_NUM >= 160000
#define expression_pathkey_compat(root, expr, opno, relids) \
	build_expression_pathkey(root, expr, opno, relids, false)
#else
#define expression_pathkey_compat(root, expr, opno, relids) \
	build_expression_pathkey(root, expr, NULL, opno, relids, false)
#endif

/* 18 splits commands/explain.h. */
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* 18 adds instrumentation. */
#if PG_VERSION_NUM >= 180000
#define index_beginscan_compat(heap, index, snapshot, nkeys) \
	index_beginscan(heap, index, snapshot, NULL, nkeys, 0)
#else
#define index_beginscan_compat(heap, index, snapshot, nkeys) \
	index_beginscan(heap, index, snapshot, nkeys, 0)
#endif

/* 16 also checks a database with the one function, and tells more of a SCRAM secret. */
#if PG_VERSION_NUM >= 160000
#define database_aclcheck_compat(database, role, mode) \
	object_aclcheck(DatabaseRelationId, database, role, mode)
#define parse_scram_secret_compat(secret, iterations, salt, stored_key, server_key) \
	parse_scram_secret(secret, iterations, &(pg_cryptohash_type){0}, &(int){0}, salt, stored_key, \
					   server_key)
#else
#define database_aclcheck_compat  pg_database_aclcheck
#define parse_scram_secret_compat parse_scram_secret
#endif

/* For a set that lasts as long as the process: 17 wants a resource owner, not a context. */
#if PG_VERSION_NUM >= 170000
#define create_wait_event_set_compat(size) CreateWaitEventSet(NULL, size)
#else
#define create_wait_event_set_compat(size) CreateWaitEventSet(TopMemoryContext, size)
#endif

/* 18 drops the last argument of ExecutorRun. */
#if PG_VERSION_NUM >= 180000
#define EXECUTE_ONCE_PARAMETER
#define EXECUTE_ONCE_ARGUMENT
#else
#define EXECUTE_ONCE_PARAMETER , bool execute_once
#define EXECUTE_ONCE_ARGUMENT  , execute_once
#endif

/* 16 asks whether to copy the value. */
#if PG_VERSION_NUM >= 160000
#define tuplesort_getdatum_compat(sort, value, isnull) \
	tuplesort_getdatum(sort, true, true, value, isnull, NULL)
#else
#define tuplesort_getdatum_compat(sort, value, isnull) \
	tuplesort_getdatum(sort, true, value, isnull, NULL)
#endif

/* 16 returns the number of settings with them. */
#if PG_VERSION_NUM >= 160000
#define get_guc_variables_compat(count) get_guc_variables(count)
#else
#define get_guc_variables_compat(count) (*(count) = GetNumConfigOptions(), get_guc_variables())
#endif

/* 16 tells the right to SET ROLE from membership. */
#if PG_VERSION_NUM < 160000
#define member_can_set_role is_member_of_role
#endif

/* 17 can also ask for a stronger lock. */
#if PG_VERSION_NUM >= 170000
#define lock_held_by_me_compat(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define lock_held_by_me_compat LockHeldByMe
#endif

#endif
