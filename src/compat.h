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

#endif
