/*
 * job_list.c
 *	  The jobs that a worker holds, by sender, and whose turn it is.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "kafka/job_list.h"

static HTAB		 *senders;
static dlist_head turns = DLIST_STATIC_INIT(turns);
static dlist_head arriving = DLIST_STATIC_INIT(arriving); /* jobs that lack parts */
static Size		  held_bytes;

static Sender *
find_sender(const JobHeader *header)
{
	Sender *sender;
	bool	found;

	if (senders == NULL)
		senders = hash_create("Kafka senders", 64,
							  &(HASHCTL){.keysize = sizeof(uint64), .entrysize = sizeof(Sender)},
							  HASH_ELEM | HASH_BLOBS);
	sender = hash_search(senders, &header->sender, HASH_ENTER, &found);
	if (!found)
	{
		sender->cost = header->cost;
		dlist_init(&sender->jobs);
		dlist_push_tail(&turns, &sender->node);
	}
	return sender;
}

static Job *
find_or_begin_job(const JobHeader *header)
{
	MemoryContext context;
	Job			 *job;
	dlist_iter	  iter;

	dlist_foreach (iter, &arriving)
	{
		job = dlist_container(Job, node, iter.cur);
		if (job->header.sender == header->sender)
			return job;
	}
	context = AllocSetContextCreate(TopMemoryContext, "Kafka job", ALLOCSET_DEFAULT_SIZES);
	job = MemoryContextAlloc(context, sizeof(Job) + header->size);
	*job = (Job){.context = context, .header = *header};
	dlist_push_tail(&arriving, &job->node);
	return job;
}

void
job_add(const JobHeader *header, Bytes part)
{
	Job *job = find_or_begin_job(header);

	Assert(job->size + part.len <= job->header.size);
	memcpy(job->content + job->size, part.data, part.len);
	job->size += part.len;
	if (job->size < job->header.size)
		return;
	dlist_delete(&job->node);
	job->sender = find_sender(header);
	dlist_push_tail(&job->sender->jobs, &job->node);
	held_bytes += JOB_OVERHEAD_BYTES + job->size;
}

void
job_remove(Job *job)
{
	Sender *sender = job->sender;

	dlist_delete(&job->node);
	held_bytes -= JOB_OVERHEAD_BYTES + job->size;
	MemoryContextDelete(job->context);
	if (!dlist_is_empty(&sender->jobs))
		return;
	dlist_delete(&sender->node);
	hash_search(senders, &sender->id, HASH_REMOVE, NULL);
}

Size
jobs_held_bytes(void)
{
	return held_bytes;
}

Job *
job_after(Job *job)
{
	if (!dlist_has_next(&job->sender->jobs, &job->node))
		return NULL;
	return dlist_container(Job, node, job->node.next);
}

Job *
sender_first_job(Sender *sender)
{
	return dlist_head_element(Job, node, &sender->jobs);
}

void
sender_end_turn(Sender *sender, Micros cost)
{
	sender->cost = cost;
	dlist_move_tail(&turns, &sender->node);
}

static int
compare_sizes(const ListCell *a, const ListCell *b)
{
	return sender_first_job(lfirst(a))->size - sender_first_job(lfirst(b))->size;
}

/*
 * One slow write to the disk can put a light sender in the tier of a crowd.  So
 * in every other round the smallest jobs go first.
 */
static void
favor_small_jobs(DueSenders *due)
{
	static bool by_size;

	by_size = !by_size;
	for (Tier tier = 0; tier < TIER_COUNT && by_size; tier++)
		list_sort(due->by_tier[tier], compare_sizes);
}

/* Jobs that must run alone get every other round, if there are others. */
bool
senders_due(DueSenders *due, Millis *next)
{
	static bool was_alone;
	Millis		now = clock_now();
	Sender	   *alone = NULL;
	bool		shared = false;
	dlist_iter	iter;

	*due = (DueSenders){0};
	dlist_foreach (iter, &turns)
	{
		Sender	  *sender = dlist_container(Sender, node, iter.cur);
		const Job *job = sender_first_job(sender);
		Tier	   tier = tier_of(sender->cost);

		if (job->retry_at > now)
			*next = Min(*next, job->retry_at);
		else if (!job->alone)
		{
			due->by_tier[tier] = lappend(due->by_tier[tier], sender);
			shared = true;
		}
		else if (alone == NULL)
			alone = sender;
	}
	was_alone = alone != NULL && !(was_alone && shared);
	if (was_alone)
		*due = (DueSenders){{list_make1(alone)}, .alone = true};
	else if (shared)
		favor_small_jobs(due);
	return was_alone || shared;
}
