/*
 * stored_group.h
 *	  The catalog's groups as a Kafka client sees them.  Nothing here waits.
 */
#ifndef TOPICS_KAFKA_STORED_GROUP_H
#define TOPICS_KAFKA_STORED_GROUP_H

#include "group/group.h"
#include "kafka/protocol/protocol.h"

/* Converts the name to the database's encoding.  Returns NULL if no group can have it. */
extern char *group_name_in_database(const char *utf8);

/* A Kafka group is the group of that name on each topic that it uses. */
typedef struct StoredGroup
{
	Topic		  *topic;
	ConsumerGroup *group;
} StoredGroup;

/* The group's own lock and its member list's. */
#define LOCKS_PER_GROUP 2

/* The ids of the stored groups with this name, or with any for NULL, in order of name. */
extern List *stored_group_ids(const char *name);

/* Takes no lock.  Returns false if it is gone, or, setting *denied, if it is not the user's. */
extern bool find_stored_group(int32 id, StoredGroup *stored, bool *denied);

/* Whether the current user may use one of this name.  If not, *denied says if there are any. */
extern bool has_stored_group(const char *name, bool *denied);

/*
 * Locks the topic and its group of that name, for the current user, making the
 * group if need be.  May return KAFKA_BUSY.
 */
extern KafkaError open_stored_group(const char *topic_name, const char *name, bool create,
									StoredGroup *stored);

/* Whether the group has SQL members or Kafka members. */
extern bool stored_group_has_members(const ConsumerGroup *group);

#endif
