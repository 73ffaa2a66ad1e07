/*
 * step.h
 *	  One transaction of topics.mirror(), and the parts that it is made of.
 *
 * Every array of offsets has MAX_PARTITIONS elements.
 */
#ifndef TOPICS_STEP_H
#define TOPICS_STEP_H

#include "admin/mirror/source.h"
#include "meta/topic.h"

typedef struct MirrorStep
{
	Source source;
	Topic *topic;	  /* the latest state, locked against producers and maintenance */
	Jsonb *described; /* the source's reply about its topic */
	int64 *source_start;
	int64 *source_lost_below;

	/* How far we have got; topics_data.mirror says more. */
	int64 *copied;
	int64 *checksums;
	int64 *end_offsets;
	int64  position;

	bool unlimited;	  /* it copies all that its snapshot has */
	bool keeps_times; /* segments expire when the source's do */

	/* The source's last word on its log. */
	bool		  more;
	bool		  withholds; /* committed records wait behind an undecided one */
	TransactionId blocker;
} MirrorStep;

/* Whether we have every record that the snapshot shows, and so may copy what refers to them. */
static inline bool
step_is_complete(const MirrorStep *step)
{
	return !step->more && !step->withholds;
}

/* After a change to the topic's rows in the catalog. */
extern void step_changed_topic(MirrorStep *step);

/* These raise the two refusals.  The sentence is their detail. */
extern void refuse_source(const MirrorStep *step, int sqlstate, const char *problem)
	__attribute__((noreturn));
extern void refuse_target(const MirrorStep *step, const char *problem) __attribute__((noreturn));

/* In copy_log.c.  The first returns the offset that each partition would give out next. */
extern int64 *log_end_offsets(const Topic *topic);
extern void	  log_check_resizes(const MirrorStep *step);
extern void	  log_clear(MirrorStep *step, const TopicConfig *config);
extern void	  log_copy(MirrorStep *step);

/* In copy_groups.c.  The first makes the groups that an empty topic has follow the source's. */
extern void groups_adopt(const MirrorStep *step);
extern void groups_check_unmoved(const MirrorStep *step, int32 only_id);
extern void groups_copy(MirrorStep *step);

/* Whether a group has yet to read records that the source has and we have removed. */
extern bool groups_miss_records(const MirrorStep *step);

/* In copy_producers.c.  It takes what has changed since that transaction of the source's. */
extern void producers_copy(const MirrorStep *step, int64 since);

#endif
