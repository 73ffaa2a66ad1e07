/*
 * pool.c
 *	  The listener's side of its workers, which it starts as they are needed.
 *
 * Nothing here waits.  A worker exits when its queue is detached, so none
 * outlives the listener for longer than its current transaction.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/dsm.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/memutils.h"

#include "kafka/process/process.h"
#include "kafka/process/settings.h"
#include "kafka/server/buffers.h"
#include "kafka/server/pool.h"
#include "kafka/server/reply.h"

#define ADMIN_WORKERS		  3
#define RELAY_WORKERS		  4
#define SPARE_WORKER_LIFE_MS  10000
#define COMPLAINT_INTERVAL_MS 60000

/* Jobs of up to this size in all are not worth waking a worker for before the turn ends. */
#define QUIET_BYTES ((Size) 256 * 1024)

/* A member list this large takes long to store, so a group may have only one with the worker. */
#define LARGE_LIST_BYTES (32 * 1024)

#define PART_BYTES		(256 * 1024)
#define PARTS_PER_ROUND 16

/*
 * A job that we keep until its last part has been sent: one of more than the
 * usual size, or a small one that found the queue full.
 */
typedef struct PendingJob
{
	dlist_node node;
	JobHeader  header;
	Bytes	   rest;
	void	  *memory; /* which holds that */
} PendingJob;

struct Worker
{
	Pool					pool;
	bool					permanent;
	dsm_segment			   *segment; /* NULL if it is not running */
	BackgroundWorkerHandle *process;
	shm_mq_handle		   *jobs;
	shm_mq_handle		   *replies;
	Oid						role; /* of its last job */
	int						unanswered;
	int						member_lists;  /* among those */
	int						group_changes; /* likewise */
	List				   *large_lists;   /* the low halves of those lists' senders */
	Share					shares[2];	   /* of its jobs, by whether their size is usual */
	Millis					idle_since;
	dlist_head				pending;
	uint32					parts_sent;
	char				   *unsent; /* a message that is only partly in the queue */
	Size					unsent_size;
	Size					quiet_bytes; /* of jobs in the queue that it has not been woken for */
};

static const struct
{
	const char *name;
	Size		queue_bytes;
} pool_kinds[POOL_COUNT] = {
	[POOL_PRODUCE] = {"writer", (Size) 4 * 1024 * 1024},
	[POOL_GROUP] = {"group worker", (Size) 256 * 1024},
	[POOL_ADMIN] = {"admin worker", (Size) 64 * 1024},
	[POOL_LOGIN] = {"login worker", (Size) 64 * 1024},
	[POOL_RELAY] = {"relay worker", (Size) 64 * 1024},
	[POOL_SURVEY] = {"survey worker", (Size) 64 * 1024},
};

static Worker workers[MAX_KAFKA_WORKERS + ADMIN_WORKERS + RELAY_WORKERS + 3];
static int	  nworkers;
static bool	  lost_group_changes;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name. */
#define foreach_worker(worker) for (Worker *worker = workers; worker < workers + nworkers; worker++)

/* A job counts as input until its reply, even if its connection closes. */
static void
count_job(Worker *worker, JobKind kind, int32 size, int sign)
{
	bool   usual = size <= USUAL_REQUEST_BYTES;
	Share *share = &worker->shares[usual];

	if (kind != JOB_REQUEST && kind != JOB_MEMBER_LIST)
		return;
	share->budget = BUDGET_INPUT;
	share->proven = usual;
	share_set(share, share->bytes + sign * ((int64) size + JOB_OVERHEAD_BYTES));
}

static bool
start_worker(Worker *worker)
{
	BackgroundWorker description =
		process_describe(pool_kinds[worker->pool].name, "kafka_worker_main");
	Size		  queue_bytes = pool_kinds[worker->pool].queue_bytes;
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	dsm_segment	 *segment = dsm_create(REPLY_QUEUE_BYTES + queue_bytes, 0);
	char		 *address = dsm_segment_address(segment);
	shm_mq		 *replies = shm_mq_create(address, REPLY_QUEUE_BYTES);
	shm_mq		 *jobs = shm_mq_create(address + REPLY_QUEUE_BYTES, queue_bytes);

	dsm_pin_mapping(segment);
	shm_mq_set_receiver(replies, MyProc);
	shm_mq_set_sender(jobs, MyProc);
	description.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(segment));
	description.bgw_extra[0] = (char) worker->pool;
	description.bgw_notify_pid = MyProcPid;
	if (RegisterDynamicBackgroundWorker(&description, &worker->process))
	{
		worker->segment = segment;
		worker->replies = shm_mq_attach(replies, segment, worker->process);
		worker->jobs = shm_mq_attach(jobs, segment, worker->process);
		worker->idle_since = clock_now();
	}
	else
		dsm_detach(segment);
	MemoryContextSwitchTo(previous);
	return worker->segment != NULL;
}

static bool
is_waiting_for(const Connection *connection, const void *worker)
{
	return connection->unanswered > 0 && connection->worker == worker;
}

static void
free_pending_job(PendingJob *job)
{
	dlist_delete(&job->node);
	pfree(job->memory);
	pfree(job);
}

static void
stop_worker(Worker *worker)
{
	if (worker->unanswered > 0)
		connections_close_if(is_waiting_for, worker, "the worker that had its request has exited");
	lost_group_changes |= worker->group_changes > 0;
	share_release(&worker->shares[false]);
	share_release(&worker->shares[true]);
	shm_mq_detach(worker->jobs);
	shm_mq_detach(worker->replies);
	dsm_detach(worker->segment);
	pfree(worker->process);
	list_free(worker->large_lists);
	while (!dlist_is_empty(&worker->pending))
		free_pending_job(dlist_head_element(PendingJob, node, &worker->pending));
	if (worker->unsent != NULL)
		pfree(worker->unsent);
	*worker = (Worker){worker->pool, worker->permanent};
}

static void
add_pool(Pool pool, int size)
{
	for (int i = 0; i < size; i++)
	{
		Worker *worker = &workers[nworkers++];

		*worker = (Worker){pool, .permanent = i == 0 && pool_shares_commits(pool)};
		if (worker->permanent)
			start_worker(worker);
	}
}

void
pools_init(void)
{
	add_pool(POOL_PRODUCE, kafka_settings.workers);
	/*
	 * There is one group worker, so that a group's member lists and offsets are
	 * written in order.
	 */
	add_pool(POOL_GROUP, 1);
	add_pool(POOL_ADMIN, ADMIN_WORKERS);
	add_pool(POOL_LOGIN, 1);
	add_pool(POOL_RELAY, RELAY_WORKERS);
	add_pool(POOL_SURVEY, 1);
}

/* The pool has no worker and the server has no free slot, so stop an idle one of another pool. */
static void
make_room(Pool pool)
{
	static Millis next_complaint;

	foreach_worker (worker)
	{
		if (worker->segment != NULL && worker->unanswered == 0 && !worker->permanent)
		{
			stop_worker(worker);
			return;
		}
	}
	if (clock_now() < next_complaint)
		return;
	next_complaint = clock_now() + COMPLAINT_INTERVAL_MS;
	ereport(WARNING, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
					  errmsg("could not start a Kafka %s", pool_kinds[pool].name),
					  errdetail("Requests wait until a background worker slot is free."),
					  errhint("Raise max_worker_processes.")));
}

static int64
backlog(const Worker *worker)
{
	return worker->shares[false].bytes + worker->shares[true].bytes + (int64) worker->unsent_size;
}

/*
 * Prefers a worker that is idle or has yet to be woken, as its next commit can
 * take this job too.  Failing that it starts another, and failing that it takes
 * the least busy.
 */
Worker *
pool_choose(Pool pool)
{
	static Millis next_start[POOL_COUNT];
	Worker		 *least_busy = NULL;
	Worker		 *stopped = NULL;

	foreach_worker (worker)
	{
		if (worker->pool != pool)
			continue;
		if (worker->segment == NULL)
			stopped = stopped ? stopped : worker;
		else if (worker->unanswered == 0 || (worker->quiet_bytes > 0 && pool_shares_commits(pool)))
			return worker;
		else if (least_busy == NULL || backlog(worker) < backlog(least_busy))
			least_busy = worker;
	}
	if (stopped != NULL && clock_now() >= next_start[pool])
	{
		/* This is set first, so that we also pause if starting raises an error. */
		next_start[pool] = clock_now() + WORKER_RETRY_MS;
		if (start_worker(stopped))
		{
			next_start[pool] = 0;
			return stopped;
		}
		if (least_busy == NULL)
			make_room(pool);
	}
	return pool_shares_commits(pool) ? least_busy : NULL;
}

/* Returns false if the sender has one already. */
static bool
note_large_list(Worker *worker, uint64 sender)
{
	MemoryContext previous;

	if (list_member_int(worker->large_lists, (int) sender))
		return false;
	previous = MemoryContextSwitchTo(TopMemoryContext);
	worker->large_lists = lappend_int(worker->large_lists, (int) sender);
	MemoryContextSwitchTo(previous);
	return true;
}

static void
send_message(Worker *worker, const JobHeader *job, Bytes content)
{
	shm_mq_iovec parts[] = {{(const char *) job, sizeof(*job)}, {content.data, content.len}};

	worker->quiet_bytes += sizeof(*job) + content.len;
	if (worker->quiet_bytes > QUIET_BYTES)
		worker->quiet_bytes = 0;

	/* pools_collect notices a worker that has gone. */
	if (shm_mq_sendv(worker->jobs, parts, lengthof(parts), true, worker->quiet_bytes == 0) ==
		SHM_MQ_WOULD_BLOCK)
	{
		worker->quiet_bytes = 0;

		/*
		 * The queue must be offered the same bytes again, and the caller's may
		 * move, so copy them.
		 */
		worker->unsent_size = sizeof(*job) + content.len;
		worker->unsent = MemoryContextAlloc(TopMemoryContext, worker->unsent_size);
		memcpy(worker->unsent, job, sizeof(*job));
		memcpy(worker->unsent + sizeof(*job), content.data, content.len);
	}
}

/* A job must not overtake a pending one of the same sender. */
static bool
is_still_sending(Worker *worker, uint64 sender)
{
	dlist_iter iter;

	dlist_foreach (iter, &worker->pending)
		if (dlist_container(PendingJob, node, iter.cur)->header.sender == sender)
			return true;
	return false;
}

/* A change to a topic may wait minutes for a lock, so a role must leave a worker for the others. */
static bool
has_its_admin_workers(Oid role)
{
	int count = 0;

	foreach_worker (worker)
		count += worker->pool == POOL_ADMIN && worker->unanswered > 0 && worker->role == role;
	return count >= ADMIN_WORKERS - 1;
}

static void
keep_pending(Worker *worker, JobHeader job, Bytes content, Connection *giver)
{
	PendingJob *pending = MemoryContextAlloc(TopMemoryContext, sizeof(PendingJob));

	*pending = (PendingJob){.header = job, .rest = content};
	if (giver != NULL)
		pending->memory = connection_give_up_frame(giver);
	else
		pending->rest.data = pending->memory =
			memcpy(MemoryContextAlloc(TopMemoryContext, content.len), content.data, content.len);
	dlist_push_tail(&worker->pending, &pending->node);
}

/* If there is a "giver", the content is its first frame.  A large job takes that without a copy. */
static bool
send_job(Worker *worker, JobHeader job, Bytes content, Connection *giver)
{
	bool is_large = content.len > USUAL_REQUEST_BYTES;

	if ((worker->unsent != NULL && content.len > PART_BYTES && !is_large) ||
		is_still_sending(worker, job.sender))
		return false;
	if (worker->pool == POOL_ADMIN && has_its_admin_workers(job.client.role))
		return false;
	if (job.kind == JOB_MEMBER_LIST && content.len > LARGE_LIST_BYTES &&
		!note_large_list(worker, job.sender))
		return false;
	Assert(worker->segment != NULL);
	Assert(pool_shares_commits(worker->pool) || worker->unanswered == 0);
	worker->unanswered++;
	worker->role = job.client.role;
	worker->member_lists += job.kind == JOB_MEMBER_LIST;
	worker->group_changes += job.kind == JOB_GROUP_CHANGES;
	count_job(worker, job.kind, content.len, 1);
	job.size = content.len;

	if (!is_large && worker->unsent == NULL)
		send_message(worker, &job, content);
	else
		keep_pending(worker, job, content, is_large ? giver : NULL);
	if (giver != NULL && !is_large)
		connection_consume(giver);
	return true;
}

bool
pool_send(Worker *worker, const JobHeader *job, Bytes content)
{
	return send_job(worker, *job, content, NULL);
}

bool
pool_send_frame(Worker *worker, const JobHeader *job, Connection *connection)
{
	Bytes frame;

	return connection_peek(connection, &frame) && send_job(worker, *job, frame, connection);
}

/*
 * Parts come by turns from the job with the least left and from the oldest.  So
 * none starves, and few are in both processes' memory at once.
 */
static void
send_part(Worker *worker, bool of_oldest)
{
	PendingJob *job = dlist_head_element(PendingJob, node, &worker->pending);
	Bytes		part;
	dlist_iter	iter;

	dlist_foreach (iter, &worker->pending)
	{
		PendingJob *other = dlist_container(PendingJob, node, iter.cur);

		if (of_oldest)
			break;
		if (other->rest.len < job->rest.len)
			job = other;
	}
	part = (Bytes){job->rest.data, Min(job->rest.len, PART_BYTES)};
	send_message(worker, &job->header, part);
	job->rest = (Bytes){part.data + part.len, job->rest.len - part.len};
	if (job->rest.len == 0)
		free_pending_job(job);
}

/* Returns whether it sent any. */
static bool
send_parts(Worker *worker, int most)
{
	int count = 0;

	for (; count < most && worker->unsent == NULL && !dlist_is_empty(&worker->pending); count++)
		send_part(worker, worker->parts_sent++ % 2 == 0);
	return count > 0;
}

bool
pools_send_parts(void)
{
	bool progressed = false;

	foreach_worker (worker)
		progressed |= send_parts(worker, PARTS_PER_ROUND);
	return progressed;
}

/*
 * Only sending a message flushes a queue, so we send an empty one.  If the
 * queue is full, the worker has replies to send, and those will bring us back
 * here.
 */
void
pools_wake(void)
{
	foreach_worker (worker)
	{
		if (worker->quiet_bytes > 0 &&
			shm_mq_send(worker->jobs, 0, "", true, true) != SHM_MQ_WOULD_BLOCK)
			worker->quiet_bytes = 0;
	}
}

static bool
collect(Worker *worker)
{
	bool		  progressed = false;
	shm_mq_result result;
	Size		  size;
	void		 *message;

	if (worker->unsent != NULL && shm_mq_send(worker->jobs, worker->unsent_size, worker->unsent,
											  true, true) == SHM_MQ_SUCCESS)
	{
		pfree(worker->unsent);
		worker->unsent = NULL;
		worker->unsent_size = 0;

		/* The connections that wait could fill the queue every time. */
		send_parts(worker, 2);
		progressed = true;
	}
	while ((result = shm_mq_receive(worker->replies, &size, &message, true)) == SHM_MQ_SUCCESS)
	{
		const ReplyHeader *reply = message;
		Bytes			   response = {(const char *) (reply + 1), (int32) (size - sizeof(*reply))};

		Assert(worker->unanswered > 0);
		if (--worker->unanswered == 0)
			worker->idle_since = clock_now();
		worker->member_lists -= reply->kind == JOB_MEMBER_LIST;
		worker->group_changes -= reply->kind == JOB_GROUP_CHANGES;
		lost_group_changes |= reply->kind == JOB_GROUP_CHANGES && reply->outcome != OUTCOME_SILENT;
		if (reply->kind == JOB_MEMBER_LIST && reply->request_bytes > LARGE_LIST_BYTES)
			worker->large_lists = list_delete_int(worker->large_lists, (int) reply->sender);
		count_job(worker, reply->kind, reply->request_bytes, -1);
		if (reply->kind == JOB_REQUEST || reply->kind == JOB_BARE_TOKEN)
		{
			Connection *connection = connection_find(reply->sender);

			if (connection != NULL)
			{
				connection->job_cost = reply->cost;
				connection->stale_topics |= reply->stale_topics;
			}
			connection_deliver(reply->sender, reply->outcome, response, reply->request_bytes);
		}
		else if (reply->kind == JOB_LOOK_UP_PEER)
			connection_deliver_lookup(reply->sender, response);
		progressed = true;
	}
	if (result == SHM_MQ_DETACHED)
		stop_worker(worker);
	return progressed;
}

bool
pools_collect(void)
{
	bool progressed = false;

	foreach_worker (worker)
	{
		if (worker->segment != NULL)
			progressed |= collect(worker);
	}
	return progressed;
}

Millis
pools_retire_idle(void)
{
	Millis next = NEVER;

	foreach_worker (worker)
	{
		Millis due = worker->idle_since + SPARE_WORKER_LIFE_MS;

		if (worker->segment == NULL || worker->permanent || worker->unanswered > 0)
			continue;
		if (clock_now() >= due)
			stop_worker(worker);
		else
			next = Min(next, due);
	}
	return next;
}

bool
pools_have_member_lists(void)
{
	foreach_worker (worker)
	{
		if (worker->member_lists > 0)
			return true;
	}
	return false;
}

bool
pools_are_saving_groups(bool *failed)
{
	foreach_worker (worker)
	{
		if (worker->group_changes > 0)
			return true;
	}
	*failed = lost_group_changes;
	lost_group_changes = false;
	return false;
}
