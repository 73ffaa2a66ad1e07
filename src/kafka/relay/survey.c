/*
 * survey.c
 *	  How a broker learns of the others, and of the controller's group leases.
 *
 * The controller asks every node, and the others ask the controller, so that the
 * connections grow only in step with the nodes.  While the controller is down,
 * each asks for itself.  The listener reads the findings from the catalog.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"

#include "kafka/process/identity.h"
#include "kafka/relay/lease_copy.h"
#include "kafka/relay/node_call.h"
#include "kafka/relay/survey.h"
#include "kafka/server/pool.h"
#include "meta/tables.h"

#define SURVEY_INTERVAL_MS	  500
#define COMPLAINT_INTERVAL_MS 60000

/* It also refreshes what ApiVersions needs, which runs without a transaction. */
static bool
check_clustered(void *clustered)
{
	*(bool *) clustered = is_clustered();
	node_status(CONTROLLER_NODE);
	return true;
}

Millis
survey_schedule(void)
{
	static Millis due;
	JobHeader	  job = {JOB_SURVEY};
	bool		  clustered = false;
	Worker		 *worker;

	if (!citus_is_loaded())
		return NEVER;
	if (clock_now() < due)
		return due;
	try_transaction(check_clustered, &clustered);
	if (clustered && (worker = pool_choose(POOL_SURVEY)) != NULL)
		pool_send(worker, &job, bytes_from_cstring(""));
	due = clock_now() + SURVEY_INTERVAL_MS;
	return due;
}

typedef struct Survey
{
	List	   *others;
	List	   *leases; /* ours, from before we asked the controller */
	int			node;
	const char *answer;
	ErrorData  *error;
} Survey;

/* These are our own notes, which the next survey makes again if a crash loses them. */
static void
begin_notes(void)
{
	XactReadOnly = false;
	set_commit_level(SYNCHRONOUS_COMMIT_OFF);
}

static bool
begin_survey(void *argument)
{
	Survey *survey = argument;

	begin_notes();
	survey->others = catalog_query_ids("SELECT node FROM topics_data.nodes() WHERE node <> $1",
									   SQL_ARGS(INT4_ARG(this_node())));
	catalog_query("UPDATE topics_data.kafka_broker SET address = NULL WHERE address IS NOT NULL"
				  " AND node NOT IN (SELECT node FROM topics_data.nodes())",
				  NULL, 0, NULL, NULL);
	if (!is_controller())
		survey->leases = leases_held();
	return true;
}

static bool
note_cluster(void *argument)
{
	begin_notes();
	catalog_execute("SELECT topics_data.note_brokers($1::jsonb -> 'brokers')",
					TEXT_ARG(((Survey *) argument)->answer));
	return true;
}

static bool
note_node(void *argument)
{
	const Survey *survey = argument;

	begin_notes();
	if (survey->answer != NULL)
		catalog_execute("SELECT topics_data.note_brokers(jsonb_build_array($1::jsonb))",
						TEXT_ARG(survey->answer));
	else if (catalog_execute("UPDATE topics_data.kafka_broker SET address = NULL"
							 " WHERE node = $1 AND address IS NOT NULL",
							 INT4_ARG(survey->node)) > 0)
		ereport(LOG, (errmsg("Kafka broker %d does not answer", broker_of_node(survey->node)),
					  survey->error ? errdetail_internal("%s", survey->error->message) : 0));
	return true;
}

static bool
try_step(TransactionBody step, Survey *survey)
{
	static Millis next_complaint;
	ErrorData	 *error = try_transaction(step, survey);

	if (error != NULL && clock_now() >= next_complaint)
	{
		log_error(error);
		next_complaint = clock_now() + COMPLAINT_INTERVAL_MS;
	}
	return error == NULL;
}

void
survey_run(void)
{
	Survey	  survey = {0};
	ListCell *cell;

	if (!try_step(begin_survey, &survey))
		return;
	if (!is_controller() &&
		(survey.answer = node_query(CONTROLLER_NODE, "SELECT topics_data.describe_cluster()::text",
									&survey.error)) != NULL)
	{
		try_step(note_cluster, &survey);
		leases_copy(survey.leases, survey.answer);
		return;
	}
	foreach (cell, survey.others)
	{
		survey.node = lfirst_int(cell);
		survey.answer =
			node_query(survey.node, "SELECT topics_data.describe_broker()::text", &survey.error);
		try_step(note_node, &survey);
	}
}
