/*
 * group.h
 *	  A consumer group's own row: look-up, locks, privileges and changes.
 *
 * Consuming takes ShareLock on the group.  Whatever moves positions back, changes
 * the number of lanes or changes the row takes ExclusiveLock.
 */
#ifndef TOPICS_GROUP_H
#define TOPICS_GROUP_H

#include "meta/topic.h"

#define MAX_LANES 256

typedef enum OutOfRange
{
	OUT_OF_RANGE_ERROR,
	OUT_OF_RANGE_EARLIEST,
	OUT_OF_RANGE_LATEST
} OutOfRange;

#define MAX_SUBSCRIPTION_WORKERS 32

/* Why a subscription waits for someone to call topics.subscribe() again. */
typedef enum Suspension
{
	SUSPENDED_NO,
	SUSPENDED_OWNER, /* the group has an owner that never agreed to run the handler */
	SUSPENDED_MIRROR
} Suspension;

typedef struct GroupConfig
{
	int64 lanes;
	int64 session_timeout;
	char *dead_letter_topic;
	int64 max_attempts;
	int64 out_of_range;
	char *filter;
	char *owner; /* only while settings are being changed */

	/* The rest apply only if there is a handler; see pipeline/README.md. */
	char *handler;
	int64 suspended; /* a Suspension */
	int64 workers;
	int64 max_records;
	int64 retry_after;
} GroupConfig;

/*
 * The settings that a user can give any group, and a subscribed one, and all
 * that a definition has.  Each list begins with the owner, which has a column of
 * its own, so what follows is kept in the column "config".
 */
extern const Option settable_group_options[];
extern const Option subscription_options[];
extern const Option defined_group_options[];
#define group_options (defined_group_options + 1)

typedef struct ConsumerGroup
{
	int32				 id;
	int32				 topic_id;
	char				*name;
	Oid					 owner;
	Jsonb				*stored_config;
	GroupConfig			 config;
	int					 lanes; /* in force; differs from config.lanes until members let go */
	bool				 paused;
	bool				 declared;	 /* create_group made it, rather than its first use */
	int32				 generation; /* rises whenever what backends have cached may be wrong */
	int64				 secret;	 /* seals receipts */
	struct RecordFilter *filter;	 /* from config.filter, or NULL */
} ConsumerGroup;

static inline const Option *
options_of_group(const ConsumerGroup *group)
{
	return group->config.handler != NULL ? subscription_options : settable_group_options;
}

/* The latest committed state, with no lock or check; NULL if there is none. */
extern ConsumerGroup *group_find(const Topic *topic, const char *name);
extern ConsumerGroup *group_find_by_id(int32 id);

/* The same, a little cheaper, for a caller that holds the group's lock. */
extern ConsumerGroup *group_find_locked(const Topic *topic, const char *name);

/* A topic's groups, in order of name. */
extern List *group_list(const Topic *topic);

/* The group's owner and the topic's may use it. */
extern bool group_allows(const Topic *topic, const ConsumerGroup *group, Oid role);
extern void group_check_access(const Topic *topic, const ConsumerGroup *group);

extern bool group_lock(const Topic *topic, const char *name, LOCKMODE mode, bool wait);
extern void group_unlock(const Topic *topic, const char *name, LOCKMODE mode);

/* Finds, checks and locks for the current user, or raises an error. */
extern ConsumerGroup *group_open(const Topic *topic, const char *name, LOCKMODE mode);

/* Or returns NULL, with no lock, if there is no such group. */
extern ConsumerGroup *group_try_open(const Topic *topic, const char *name, LOCKMODE mode);

/* Raises the error for an unknown group. */
extern void group_not_found(const Topic *topic, const char *name) __attribute__((noreturn));

/* A group of the current user's with the default settings, which is not stored yet. */
extern ConsumerGroup *group_new(const Topic *topic, const char *name);

/*
 * Every change to a group's row goes through these.  The caller of group_insert
 * keeps others from making that name; it sets the id, and gives no positions.
 * The other two need ExclusiveLock on the group.
 */
extern void group_insert(ConsumerGroup *group);
extern void group_update(const ConsumerGroup *group);
extern void group_delete(const ConsumerGroup *group);

/* Needs AccessExclusiveLock on the topic's table instead. */
extern void groups_delete_of_topic(int32 topic_id);

#endif
