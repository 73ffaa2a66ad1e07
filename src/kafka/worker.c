/*
 * worker.c
 *	  A process that does the listener's writing and waiting.
 *
 * In the pools that share commits, all the jobs that arrived during the last
 * commit go into the next transaction.  A job that needs a busy lock is put
 * off, with its sender's later jobs, while the others go on.  If a transaction
 * fails, each of its jobs is tried alone, so that only the guilty one fails.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "kafka/coordinator/group_lease.h"
#include "kafka/process/process.h"
#include "kafka/records/idempotence.h"
#include "kafka/routes.h"

#define MAX_JOBS_PER_COMMIT	 1024
#define MAX_BYTES_PER_COMMIT ((Size) 8 * 1024 * 1024)
#define MAX_HELD_BYTES		 ((Size) 256 * 1024 * 1024) /* past this, no job is put off */
#define DEFAULT_PATIENCE_MS	 5000
#define MAX_RETRY_DELAY_MS	 100

/* The handlers ask for their locks without waiting.  This bounds the waits they cannot foresee. */
#define SHARED_LOCK_TIMEOUT_MS 100

typedef struct Job
{
	dlist_node node;
	JobHeader  header;
	Millis	   retry_at;
	bool	   alone; /* it was in a transaction that failed */
	Outcome	   outcome;
	Request	   request; /* valid during one round */
	int32	   size;
	char	   content[FLEXIBLE_ARRAY_MEMBER];
} Job;

static shm_mq_handle *job_queue;
static shm_mq_handle *reply_queue;
static dlist_head	  jobs = DLIST_STATIC_INIT(jobs);
static MemoryContext  job_context;
static Size			  held_bytes;

PGDLLEXPORT void kafka_worker_main(Datum segment_handle);

/* Moves jobs from the queue to our list.  Returns true if it stopped at a limit. */
static bool
receive_jobs(void)
{
	Size limit = held_bytes + MAX_BYTES_PER_COMMIT;

	for (int count = 0; count < MAX_JOBS_PER_COMMIT && held_bytes < limit; count++)
	{
		Size		  size;
		void		 *message;
		Job			 *job;
		shm_mq_result result = shm_mq_receive(job_queue, &size, &message, true);

		if (result == SHM_MQ_DETACHED)
			proc_exit(0);
		if (result == SHM_MQ_WOULD_BLOCK)
			return false;
		if (size == 0)
			continue;
		size -= sizeof(JobHeader);
		job = MemoryContextAlloc(job_context, sizeof(Job) + size);
		*job = (Job){.header = *(JobHeader *) message, .size = (int32) size};
		memcpy(job->content, (JobHeader *) message + 1, size);
		dlist_push_tail(&jobs, &job->node);
		held_bytes += sizeof(Job) + size;
	}
	return true;
}

/* Replies and forgets the job.  The listener is woken by the last reply of a round. */
static void
finish_job(Job *job, bool last)
{
	ReplyHeader	   header = {job->header.kind, job->outcome, job->header.sender, job->size};
	StringInfoData reply;

	Assert(!IsTransactionState());
	Assert(job->outcome != OUTCOME_RETRY && job->outcome != OUTCOME_PAUSE &&
		   job->outcome != OUTCOME_HELD && job->outcome != OUTCOME_FORWARD);
	initStringInfo(&reply);
	appendBinaryStringInfo(&reply, (const char *) &header, sizeof(header));
	request_write_response(&job->request, job->outcome, &reply);
	if (shm_mq_send(reply_queue, reply.len, reply.data, false, last) != SHM_MQ_SUCCESS)
		proc_exit(0);
	pfree(reply.data);
	dlist_delete(&job->node);
	held_bytes -= sizeof(Job) + job->size;
	pfree(job);
}

static Outcome
run_job(Job *job)
{
	Request	   *request = &job->request;
	Bytes		content = {job->content, job->size};
	const char *problem;

	*request = (Request){.client = job->header.client,
						 .received_at = job->header.received_at,
						 .patience_ms = DEFAULT_PATIENCE_MS};
	if (job->header.kind == JOB_EXPIRE_PRODUCERS)
	{
		expire_producers();
		return OUTCOME_SILENT;
	}
	if (job->header.kind != JOB_MEMBER_LIST &&
		(problem = request_parse(request, content, job->header.kind == JOB_BARE_TOKEN)) != NULL)
	{
		ereport(LOG, (errmsg("closing Kafka connection: could not read a request with API key %d, "
							 "version %d: %s",
							 request->header.key, request->header.version, problem)));
		return OUTCOME_CLOSE;
	}
	if (IsTransactionState())
		become_client(request->client);
	if (job->header.kind == JOB_MEMBER_LIST)
		return store_member_list(content) ? OUTCOME_SILENT : OUTCOME_RETRY;
	return routes[request->header.key].in_worker(request);
}

static Outcome
refuse_job(Job *job, bool timed_out, const char *message)
{
	Request *request = &job->request;

	if (job->header.kind != JOB_REQUEST ||
		request_parse(request, (Bytes){job->content, job->size}, false) != NULL ||
		routes[request->header.key].refuse == NULL)
		return OUTCOME_CLOSE;
	return routes[request->header.key].refuse(request, timed_out, message);
}

/* Fails the job and its sender's later jobs, which would otherwise overtake the client's retry. */
static void
fail_jobs(Job *first, bool timed_out, const char *message)
{
	uint64			   sender = first->header.sender;
	dlist_mutable_iter iter;

	dlist_foreach_modify (iter, &jobs)
	{
		Job *job = dlist_container(Job, node, iter.cur);

		if (job->header.sender != sender)
			continue;
		job->outcome = refuse_job(job, timed_out, message);
		finish_job(job, true);
	}
}

/* Has a job that needs a busy lock tried again later, or fails it if it has waited too long. */
static void
put_off(Job *job)
{
	Millis now = clock_now();
	Millis waited = now - job->header.received_at;

	if (waited >= job->request.patience_ms || held_bytes > MAX_HELD_BYTES)
		fail_jobs(job, true, "timed out waiting for a lock");
	else if (job->alone)
		job->retry_at = now + 10 * (Millis) SHARED_LOCK_TIMEOUT_MS;
	else
		job->retry_at = now + Min(1 + waited / 4, MAX_RETRY_DELAY_MS);
}

static bool
has_sender(List *list, const Job *job)
{
	ListCell *cell;

	foreach (cell, list)
		if (((Job *) lfirst(cell))->header.sender == job->header.sender)
			return true;
	return false;
}

typedef struct Round
{
	List *due;
	List *done;
	List *busy; /* the first job of each sender that needs a busy lock */
} Round;

static bool
run_round(void *argument)
{
	Round	  *round = argument;
	Durability durability = DURABLE_NOT;
	ListCell  *cell;

	foreach (cell, round->due)
	{
		Job *job = lfirst(cell);

		if (has_sender(round->busy, job))
			continue;
		job->outcome = run_job(job);
		CommandCounterIncrement();
		if (job->outcome == OUTCOME_RETRY)
			round->busy = lappend(round->busy, job);
		else
			round->done = lappend(round->done, job);
		durability = Max(durability, job->request.durability);
	}
	if (durability == DURABLE_NOT)
		synchronous_commit = SYNCHRONOUS_COMMIT_OFF;
	else if (durability == DURABLE_LOCALLY)
		synchronous_commit = Min(synchronous_commit, SYNCHRONOUS_COMMIT_LOCAL_FLUSH);
	return true;
}

/* Replies are sent only after the commit, so no client hears of work that is then undone. */
static void
commit_together(List *due)
{
	int		   configured = synchronous_commit;
	Round	   round = {due};
	ErrorData *error = try_transaction(run_round, &round);
	ListCell  *cell;

	synchronous_commit = configured;
	if (error == NULL)
	{
		foreach (cell, round.done)
			finish_job(lfirst(cell), lnext(round.done, cell) == NULL);
		foreach (cell, round.busy)
			put_off(lfirst(cell));
	}
	else if (list_length(due) > 1)
	{
		foreach (cell, due)
			((Job *) lfirst(cell))->alone = true;
	}
	else if (error_is_retryable(error))
	{
		((Job *) linitial(due))->alone = true;
		put_off(linitial(due));
	}
	else
	{
		log_error(error);
		fail_jobs(linitial(due), false, error->message);
	}
}

/* Chooses the jobs for the next transaction.  If none is due, *next says when one will be. */
static List *
choose_due_jobs(Millis *next)
{
	List	  *due = NIL;
	List	  *not_yet = NIL;
	Millis	   now = clock_now();
	dlist_iter iter;

	dlist_foreach (iter, &jobs)
	{
		Job *job = dlist_container(Job, node, iter.cur);

		if (has_sender(not_yet, job))
			continue;
		if (job->retry_at > now)
		{
			not_yet = lappend(not_yet, job);
			*next = Min(*next, job->retry_at);
		}
		else if (job->alone)
			return due != NIL ? due : list_make1(job);
		else
			due = lappend(due, job);
	}
	return due;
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
	bool		  shares_commits = pool_shares_commits((Pool) MyBgworkerEntry->bgw_extra[0]);
	MemoryContext round_context;

	MemoryContextSwitchTo(TopMemoryContext);
	attach_queues(DatumGetUInt32(segment_handle));
	process_start(shares_commits ? SHARED_LOCK_TIMEOUT_MS : 0);
	job_context = AllocSetContextCreate(TopMemoryContext, "Kafka jobs", ALLOCSET_DEFAULT_SIZES);
	round_context = AllocSetContextCreate(TopMemoryContext, "Kafka round", ALLOCSET_DEFAULT_SIZES);

	for (;;)
	{
		Millis next;
		bool   more;
		List  *due;

		MemoryContextSwitchTo(round_context);
		MemoryContextReset(round_context);
		ResetLatch(MyLatch);
		process_check_signals();
		next = process_report_statistics();
		more = receive_jobs();
		due = choose_due_jobs(&next);

		if (due == NIL)
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 more ? 0 : clock_timeout(next), PG_WAIT_EXTENSION);
		else if (shares_commits)
			commit_together(due);
		else
		{
			Job *job = linitial(due);

			job->outcome = run_job(job);
			finish_job(job, true);
		}
	}
}
