/*
 * relay.c
 *	  Carrying the captured changes of Citus's shards to a distributed topic.
 *
 * A shard's trigger cannot send a record to the partition's owner, since Citus
 * may go on to prepare its transaction, and a prepared one cannot have others.
 * So the record is scheduled for at once.  It commits with its row, and delivery
 * then forwards it exactly once.  The row's lock puts its changes in order.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "cluster/shards.h"
#include "meta/extension_version.h"
#include "meta/tables.h"
#include "pipeline/relay.h"
#include "pipeline/scheduled_store.h"
#include "store/maintenance_request.h"
#include "write/produce.h"

#define PATIENCE_MS 20000
#define PAUSE_MS	5

#define WAITING_FOR_SHARD \
	"SELECT FROM pg_trigger g JOIN topics_data.topic t" \
	"  ON t.name = (topics_data.trigger_arguments(g.tgargs))[1]" \
	" WHERE g.tgfoid = 'topics_data.publish_change'::regproc AND right(g.tgname, length($1)) = $1" \
	" AND EXISTS (SELECT FROM topics_data.scheduled s" \
	"  WHERE s.topic_id = t.id AND s.due_at <= $2 AND s.deliver_at = '-infinity') LIMIT 1"

void
relay_record(const Topic *topic, const Record *record)
{
	record_require(topic, record, TEXTOID, topic->value_type);
	maintenance_note_read(topic);
	maintenance_before_write();
	scheduled_add(topic, NULL, DT_NOBEGIN, record);
}

/* The shard's next changes are made on another node, and would overtake those that wait here. */
void
relay_pre_commit(void)
{
	List	   *suffixes = citus_departing_shards();
	TimestampTz began;
	ListCell   *cell;

	if (likely(suffixes == NIL) || !OidIsValid(get_extension_oid(EXTENSION_NAME, true)) ||
		!extension_version_matches())
		return;
	began = GetCurrentTimestamp();
	foreach (cell, suffixes)
	{
		while (catalog_execute(WAITING_FOR_SHARD, TEXT_ARG(lfirst(cell)), TIME_ARG(began)) > 0)
		{
			if (TimestampDifferenceExceeds(began, GetCurrentTimestamp(), PATIENCE_MS))
				ereport(
					ERROR,
					(errcode(ERRCODE_OBJECT_IN_USE),
					 errmsg(
						 "cannot move a shard whose captured changes have yet to reach their topic"),
					 errhint("Start any node that is down, and try again. The server's log "
							 "says why delivery fails.")));
			WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PAUSE_MS, PG_WAIT_EXTENSION);
			CHECK_FOR_INTERRUPTS();
		}
	}
}

void
relay_check_preloaded(void)
{
	if (strstr(shared_preload_libraries_string, EXTENSION_NAME) == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot capture a table of Citus's unless pg_topics is preloaded"),
				 errhint("Add it to shared_preload_libraries, after citus, on every node.")));
}
