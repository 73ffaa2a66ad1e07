/*
 * empty_group.h
 *	  What Kafka's clients are told of a group that has no Kafka members.
 */
#ifndef TOPICS_KAFKA_EMPTY_GROUP_H
#define TOPICS_KAFKA_EMPTY_GROUP_H

#include "kafka/protocol/protocol.h"

/* How a group shows if it has never had members of the current user's. */
extern const SavedGroup never_joined;

/*
 * For a name of which the current user may use no live group.  Returns KAFKA_OK and
 * sets *state, or KAFKA_GROUP_ID_NOT_FOUND or KAFKA_GROUP_AUTHORIZATION_FAILED.
 */
extern KafkaError find_empty_group(const char *utf8_name, const SavedGroup **state);

#endif
