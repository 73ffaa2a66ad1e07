/*
 * pg_topics.c
 *	  Library entry point.
 */
#include "postgres.h"

#include "fmgr.h"

#include "admin/ddl.h"
#include "catalog/tables.h"
#include "catalog/topic.h"
#include "group/cache.h"
#include "kafka/settings.h"
#include "log/call_scan.h"
#include "log/commit.h"
#include "log/upkeep.h"
#include "maintenance/worker.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	catalog_init();
	topic_cache_init();
	commit_init();
	call_scan_init();
	group_cache_init();
	ddl_init();
	upkeep_init();
	launcher_init();
	kafka_init();
}
