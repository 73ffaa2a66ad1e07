/*
 * pg_topics.c
 *	  Library entry point.
 */
#include "postgres.h"

#include "fmgr.h"

#include "admin/ddl.h"
#include "cluster/citus.h"
#include "cluster/repeat.h"
#include "group/cache.h"
#include "group/delivery_guard.h"
#include "kafka/listener.h"
#include "maintenance/launcher.h"
#include "meta/extension_version.h"
#include "meta/invalidation.h"
#include "meta/snapshot_pins.h"
#include "meta/topic.h"
#include "pipeline/runner_pool.h"
#include "pipeline/sandbox.h"
#include "read/call_scan.h"
#include "store/maintenance_request.h"
#include "transaction.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	refuse_second_library();
	snapshot_pins_init();
	invalidation_init();
	topic_cache_init();
	citus_init();
	repeat_init();
	transaction_init();
	call_scan_init();
	delivery_guard_init();
	group_cache_init();
	ddl_init();
	maintenance_request_init();
	launcher_init();
	runner_pool_init();
	sandbox_init();
	kafka_init();
}
