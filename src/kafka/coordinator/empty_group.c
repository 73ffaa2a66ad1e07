/*
 * empty_group.c
 *	  What Kafka's clients are told of a group that has no Kafka members.
 *
 * It exists if it is stored for some topic, or if its last member has left lately.
 */
#include "postgres.h"

#include "kafka/coordinator/empty_group.h"
#include "kafka/coordinator/saved_group.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"

const SavedGroup never_joined = {.protocol_type = CONSUMER_PROTOCOL_TYPE};

KafkaError
find_empty_group(const char *utf8_name, const SavedGroup **state)
{
	const char *name = group_name_in_database(utf8_name);
	List	   *rows = name != NULL ? own_saved_groups(name) : NIL;
	bool		denied = false;

	*state = rows != NIL ? &((GroupRow *) linitial(rows))->state : &never_joined;
	if (rows != NIL || (name != NULL && has_stored_group(name, &denied)))
		return KAFKA_OK;
	return denied ? KAFKA_GROUP_AUTHORIZATION_FAILED : KAFKA_GROUP_ID_NOT_FOUND;
}
