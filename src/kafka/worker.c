/*
 * worker.c
 *	  A process that does the listener's writing and waiting.
 *
 * In the pools that share commits, the jobs that arrived during the last commit
 * go into the next transaction, as far as their turns allow.  A job that pauses
 * or needs a busy lock holds back its sender's later jobs, while the others go
 * on.  If a transaction fails, each of its jobs is tried alone, so that only
 * the guilty one fails.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "kafka/auth/peer.h"
#include "kafka/cluster_routes.h"
#include "kafka/coordinator/group_lease.h"
#include "kafka/coordinator/saved_group.h"
#include "kafka/job_list.h"
#include "kafka/process/lock_quota.h"
#include "kafka/process/process.h"
#include "kafka/process/settings.h"
#include "kafka/records/idempotence.h"
#include "kafka/relay/survey.h"
#include "kafka/routes.h"
#include "kafka/transactions/end_transaction.h"
#include "store/extend.h"

#define MAX_JOBS_PER_ROUND	1024
#define MAX_BYTES_PER_ROUND ((Size) 16 * 1024 * 1024)
#define DEFAULT_PATIENCE_MS 5000
#define MAX_RETRY_DELAY_MS	100

/* The handlers ask for their locks without waiting.  This bounds the waits they cannot foresee. */
#define SHARED_LOCK_TIMEOUT_MS 100

static shm_mq_handle *job_queue;
static shm_mq_handle *reply_queue;

PGDLLEXPORT void kafka_worker_main(Datum segment_handle);

/* Moves jobs from the queue to our list.  Returns true if it stopped at a limit. */
static bool
receive_jobs(void)
{
	Size total = 0;

	for (int count = 0; count < MAX_JOBS_PER_ROUND && total < MAX_BYTES_PER_ROUND; count++)
	{
		Size		  size;
		void		 *message;
		shm_mq_result result = shm_mq_receive(job_queue, &size, &message, true);

		if (result == SHM_MQ_DETACHED)
			proc_exit(0);
		if (result == SHM_MQ_WOULD_BLOCK)
			return false;
		total += size;
		if (size > 0)
			job_add(message, (Bytes){(char *) message + sizeof(JobHeader),
									 (int32) (size - sizeof(JobHeader))});
	}
	return true;
}

/* Replies and forgets the job.  The listener is woken by the last reply of a round. */
static void
finish_job(Job *job, bool last)
{
	ReplyHeader	   header = {job->header.kind, job->outcome,	  job->header.sender,
							 job->size,		   job->sender->cost, job->request.stale_topics};
	StringInfoData reply;

	Assert(!IsTransactionState());
	Assert(job->outcome != OUTCOME_RETRY && job->outcome != OUTCOME_PAUSE &&
		   job->outcome != OUTCOME_HELD && job->outcome != OUTCOME_FORWARD);
	initStringInfo(&reply);
	appendBinaryStringInfo(&reply, (const char *) &header, sizeof(header));
	request_write_response(&job->request, job->outcome, &reply);
	if (job->findings.len > 0)
		appendBinaryStringInfo(&reply, job->findings.data, job->findings.len);
	if (shm_mq_send(reply_queue, reply.len, reply.data, false, last) != SHM_MQ_SUCCESS)
		proc_exit(0);
	pfree(reply.data);
	job_remove(job);
}

/* Takes the request back to its last step that committed.  Returns NULL, or why it is unreadable. */
static const char *
rewind_job(Job *job)
{
	Request *request = &job->request;

	if (request->resumed)
	{
		request->item = job->committed_item;
		request->part = job->committed_part;
		return NULL;
	}
	*request = (Request){.client = job->header.client,
						 .received_at = job->header.received_at,
						 .patience_ms = DEFAULT_PATIENCE_MS,
						 .news = job->header.news};
	if (job->header.kind != JOB_REQUEST && job->header.kind != JOB_BARE_TOKEN)
		return NULL;
	return request_parse(request, (Bytes){job->content, job->size},
						 job->header.kind == JOB_BARE_TOKEN);
}

static Outcome
run_job(Job *job, Millis pause_at)
{
	Request	   *request = &job->request;
	const char *problem = rewind_job(job);

	if (problem != NULL)
	{
		ereport(LOG, (errmsg("closing Kafka connection: could not read a request with API key %d, "
							 "version %d: %s",
							 request->header.key, request->header.version, problem)));
		return OUTCOME_CLOSE;
	}
	if (job->header.kind == JOB_EXPIRE_PRODUCERS)
	{
		if (!DefaultXactReadOnly)
		{
			expire_producers();
			expire_saved_groups();
		}
		return OUTCOME_SILENT;
	}
	if (job->header.kind == JOB_SURVEY)
	{
		survey_run();
		return OUTCOME_SILENT;
	}
	if (job->header.kind == JOB_LOOK_UP_PEER)
	{
		job->findings = peer_answer((Bytes){job->content, job->size});
		return OUTCOME_SILENT;
	}
	request->pause_at = pause_at;
	request->sender = job->header.sender;
	if (IsTransactionState())
		become_client(request->client);
	if (job->header.kind == JOB_MEMBER_LIST || job->header.kind == JOB_GROUP_CHANGES)
	{
		Bytes content = {job->content, job->size};

		/* These are our own notes of members that are there already, not a client's writes. */
		XactReadOnly = false;
		return job->header.kind == JOB_MEMBER_LIST ? store_member_list(request, content)
												   : save_group_changes(request, content);
	}
	return job->header.relayed ? relay_request(request)
							   : routes[request->header.key].in_worker(request);
}

static Outcome
refuse_job(Job *job, bool timed_out, const char *message)
{
	Request *request = &job->request;

	if (job->header.kind != JOB_REQUEST || rewind_job(job) != NULL ||
		routes[request->header.key].refuse == NULL)
		return OUTCOME_CLOSE;
	return routes[request->header.key].refuse(request, timed_out, message);
}

/* Fails the job and its sender's later jobs, which would otherwise overtake the client's retry. */
static void
fail_jobs(Job *first, bool timed_out, const char *message)
{
	for (Job *job = first, *next; job != NULL; job = next)
	{
		next = job_after(job);
		job->outcome = refuse_job(job, timed_out, message);
		finish_job(job, true);
	}
}

/* Jobs count as the listener's input, and those that wait for locks must leave room for others. */
static bool
holds_too_much(void)
{
	return jobs_held_bytes() > (Size) kafka_settings.max_buffer_megabytes * 1024 * 1024 / 4 /
								   (kafka_settings.workers + 1);
}

/* Has a job that needs a busy lock tried again later, or fails it if it has waited too long. */
static void
put_off(Job *job)
{
	Millis now = clock_now();
	Millis waited = now - job->header.received_at;

	if (waited >= job->request.patience_ms || (waited > MAX_RETRY_DELAY_MS && holds_too_much()))
		fail_jobs(job, true, "timed out waiting for a lock");
	else if (job->alone)
		job->retry_at = now + 10 * (Millis) SHARED_LOCK_TIMEOUT_MS;
	else
		job->retry_at = now + Min(1 + waited / 4, MAX_RETRY_DELAY_MS);
}

typedef struct Round
{
	const DueSenders *due;
	List			 *tried;
	List			 *done;
	List *unfinished;	/* paused, or in need of a busy lock; at most one of each sender */
	int	  commit_level; /* the highest of those jobs' */
} Round;

/* The synchronous_commit that the job's reply promises. */
static int
commit_level(const Job *job)
{
	int configured = client_commit_level(job->header.client);

	if (job->request.durability == DURABLE_NOT)
		return SYNCHRONOUS_COMMIT_OFF;
	if (job->request.durability == DURABLE_LOCALLY)
		return Min(configured, SYNCHRONOUS_COMMIT_LOCAL_FLUSH);
	return configured;
}

/* Runs the sender's jobs in order, and returns whether its tier has time left for another sender. */
static bool
take_turn(Round *round, Sender *sender, Millis tier_ends_at)
{
	Micros began_at = clock_micros();
	Micros now = began_at;
	Job	  *job = sender_first_job(sender);
	Micros longest = job->request.resumed ? sender->cost : 0;
	bool   has_time;

	do
	{
		Micros		  before = now;
		MemoryContext previous;

		round->tried = lappend(round->tried, job);
		previous = MemoryContextSwitchTo(job->context);
		job->outcome = run_job(job, now / 1000 + TURN_MS);
		MemoryContextSwitchTo(previous);
		CommandCounterIncrement();

		now = clock_micros();
		job->cost += now - before;
		longest = Max(longest, job->cost);
		has_time = now / 1000 < tier_ends_at && !lock_quota_is_spent();
		round->commit_level = Max(round->commit_level, commit_level(job));
		if (job->outcome == OUTCOME_RETRY || job->outcome == OUTCOME_PAUSE)
		{
			round->unfinished = lappend(round->unfinished, job);
			break;
		}
		round->done = lappend(round->done, job);
		job = job_after(job);
	} while (has_time && job != NULL && !job->alone && !round->due->alone);
	sender_end_turn(sender, Max(longest, now - began_at));
	return has_time;
}

static bool
run_round(void *argument)
{
	Round *round = argument;

	for (Tier tier = 0; tier < TIER_COUNT; tier++)
	{
		Millis	  ends_at = clock_now() + TURN_MS;
		ListCell *cell;

		foreach (cell, round->due->by_tier[tier])
			if (!take_turn(round, lfirst(cell), ends_at))
				break;
	}
	XactReadOnly = false; /* as the last client may have been, but not the others */
	set_commit_level(round->commit_level);
	return true;
}

/* The job's step has committed, so it goes on from there, and a refusal covers only the rest. */
static void
keep_progress(Job *job)
{
	job->request.resumed = true;
	job->committed_item = job->request.item;
	job->committed_part = job->request.part;
	if (job->outcome == OUTCOME_RETRY)
		put_off(job);
	else
		job->alone = false;
}

/* Replies are sent only after the commit, so no client hears of work that is then undone. */
static void
commit_together(const DueSenders *due)
{
	int		   cancels = process_cancels();
	Round	   round = {due};
	ErrorData *error = try_transaction(run_round, &round);
	ListCell  *cell;

	if (error == NULL)
	{
		foreach (cell, round.done)
		{
			Job *job = lfirst(cell);

			/* Its work stands, so the client's later jobs overtake nothing. */
			if (commit_is_in_doubt(commit_level(job), cancels))
				job->outcome = refuse_job(job, true, IN_DOUBT_MESSAGE);
			finish_job(job, lnext(round.done, cell) == NULL);
		}
		foreach (cell, round.unfinished)
		{
			if (commit_is_in_doubt(commit_level(lfirst(cell)), cancels))
				fail_jobs(lfirst(cell), true, IN_DOUBT_MESSAGE);
			else
				keep_progress(lfirst(cell));
		}
	}
	else if (list_length(round.tried) != 1)
	{
		foreach (cell, round.tried)
			((Job *) lfirst(cell))->alone = true;
	}
	else if (error_is_retryable(error))
	{
		((Job *) linitial(round.tried))->alone = true;
		put_off(linitial(round.tried));
	}
	else
	{
		log_error(error);
		fail_jobs(linitial(round.tried), false, error->message);
	}
}

/* In the other pools a worker has one job, which makes its own transactions. */
static void
run_only_job(const DueSenders *due)
{
	for (Tier tier = 0; tier < TIER_COUNT; tier++)
	{
		Job *job;

		if (due->by_tier[tier] == NIL)
			continue;
		job = sender_first_job(linitial(due->by_tier[tier]));
		job->outcome = run_job(job, 0);
		finish_job(job, true);
	}
}

static void
attach_queues(dsm_handle handle)
{
	dsm_segment *segment = dsm_attach(handle);
	char		*address;

	if (segment == NULL)
		proc_exit(0);
	address = dsm_segment_address(segment);
	shm_mq_set_sender((shm_mq *) address, MyProc);
	shm_mq_set_receiver((shm_mq *) (address + REPLY_QUEUE_BYTES), MyProc);
	reply_queue = shm_mq_attach((shm_mq *) address, segment, NULL);
	job_queue = shm_mq_attach((shm_mq *) (address + REPLY_QUEUE_BYTES), segment, NULL);
}

void
kafka_worker_main(Datum segment_handle)
{
	Pool		  pool = (Pool) MyBgworkerEntry->bgw_extra[0];
	bool		  shares_commits = pool_shares_commits(pool);
	MemoryContext round_context;

	MemoryContextSwitchTo(TopMemoryContext);
	attach_queues(DatumGetUInt32(segment_handle));
	process_start(shares_commits ? SHARED_LOCK_TIMEOUT_MS : 0);
	if (pool == POOL_PRODUCE)
		write_chunks_through_ring();
	round_context = AllocSetContextCreate(TopMemoryContext, "Kafka round", ALLOCSET_DEFAULT_SIZES);

	for (;;)
	{
		Millis	   next;
		Millis	   report_at;
		bool	   more;
		DueSenders due;

		MemoryContextSwitchTo(round_context);
		MemoryContextReset(round_context);
		ResetLatch(MyLatch);
		if (process_check_signals() && pool == POOL_LOGIN)
			hba_reload();
		next = pool == POOL_GROUP ? time_out_transactions() : NEVER;
		report_at = process_report_statistics();
		next = Min(next, report_at);
		more = receive_jobs();

		if (!senders_due(&due, &next))
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 more ? 0 : clock_timeout(next), PG_WAIT_EXTENSION);
		else if (shares_commits)
			commit_together(&due);
		else
			run_only_job(&due);
	}
}
