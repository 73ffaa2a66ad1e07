/*
 * compat.h
 *	  Every difference between PostgreSQL 15, 16, 17 and 18 that we meet.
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

#endif
