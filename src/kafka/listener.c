/*
 * listener.c
 *	  The process that owns the sockets, coordinates the groups and serves reads.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "kafka/auth/hba.h"
#include "kafka/auth/session.h"
#include "kafka/auth/without_sasl.h"
#include "kafka/coordinator/group_restore.h"
#include "kafka/coordinator/group_saving.h"
#include "kafka/coordinator/lease_renewal.h"
#include "kafka/coordinator/rebalance.h"
#include "kafka/listener.h"
#include "kafka/process/process.h"
#include "kafka/process/registry.h"
#include "kafka/process/settings.h"
#include "kafka/process/topic_template.h"
#include "kafka/records/ready_batch.h"
#include "kafka/relay/survey.h"
#include "kafka/serve.h"
#include "kafka/server/accept.h"
#include "kafka/server/pool.h"

/*
 * The listener asks for its locks without waiting.  This bounds the waits that
 * it cannot foresee.
 */
#define LOCK_TIMEOUT_MS 5

#define RESTART_SECONDS	   2
#define EXPIRY_INTERVAL_MS ((Millis) 10 * 60 * 1000)

PGDLLEXPORT void kafka_listener_main(Datum unused);

static bool
is_anonymous(const Connection *connection, const void *unused)
{
	return connection->client.anonymous;
}

static void
handle_signals(void)
{
	char *anonymous_role = pstrdup(kafka_settings.anonymous_role);

	if (!process_check_signals())
		return;
	hba_reload();
	if (strcmp(anonymous_role, kafka_settings.anonymous_role) != 0)
		connections_close_if(is_anonymous, NULL, "pg_topics.kafka_anonymous_role has changed");
	if (kafka_settings.tls == TLS_ON)
		tls_load_certificate(LOG, false);
}

/*
 * Has a worker forget idle producers now and then.  The first time is at the
 * start, or a server that is often restarted would never get to it.
 */
static Millis
schedule_expiry(void)
{
	static Millis due;
	JobHeader	  job = {JOB_EXPIRE_PRODUCERS};
	Worker		 *worker;

	if (clock_now() < due)
		return due;
	if ((worker = pool_choose(POOL_ADMIN)) != NULL)
		pool_send(worker, &job, bytes_from_cstring(""));
	due = clock_now() + EXPIRY_INTERVAL_MS;
	return due;
}

static Millis
earlier(Millis a, Millis b)
{
	return Min(a, b);
}

void
kafka_listener_main(Datum unused)
{
	MemoryContext turn_context;
	bool		  progressed = false;

	process_start(LOCK_TIMEOUT_MS);
	MemoryContextSwitchTo(TopMemoryContext);
	turn_context = AllocSetContextCreate(TopMemoryContext, "Kafka turn", ALLOCSET_DEFAULT_SIZES);
	if (kafka_settings.tls == TLS_ON)
		tls_load_certificate(ERROR, true);
	reserve_descriptors();
	connections_init(serve_socket);
	accept_start();
	pools_init();
	MemoryContextSwitchTo(turn_context);
	groups_restore();
	ereport(LOG, (errmsg("listening for Kafka clients on \"%s\"", kafka_settings.listen)));

	for (;;)
	{
		Millis next;

		/* Wake the workers before anything slow, such as a Fetch that a commit has made due. */
		pools_wake();
		handle_signals();
		coordinator_expire();
		next = connections_tend(pools_collect() || progressed);
		next = earlier(next, sessions_review());
		next = earlier(next, admit_silent_clients());
		next = earlier(next, groups_save());
		next = earlier(next, leases_publish());
		next = earlier(next, coordinator_next_expiry());
		next = earlier(next, accept_resume());
		next = earlier(next, schedule_expiry());
		next = earlier(next, survey_schedule());
		next = earlier(next, ready_batches_trim());
		next = earlier(next, pools_retire_idle());
		next = earlier(next, process_report_statistics());
		MemoryContextReset(turn_context);

		/* Pending jobs get the room in the queues that the connections have left. */
		progressed = pools_send_parts();

		/* Collect again, as a lock wait above may have reset the latch after a worker set it. */
		progressed |= pools_collect();
		pools_wake();
		Assert(!IsTransactionOrTransactionBlock());
		events_wait(progressed ? 0 : next);
	}
}

void
kafka_init(void)
{
	BackgroundWorker listener;

	if (!process_shared_preload_libraries_in_progress)
		return;
	kafka_define_settings();
	topic_template_define_setting();
	if (kafka_settings.database[0] == '\0' || IsBinaryUpgrade)
		return;

	hba_init();
	registry_init();
	listener = process_describe("listener", "kafka_listener_main");
	listener.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&listener);
}
