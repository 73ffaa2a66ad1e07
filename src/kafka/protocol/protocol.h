/*
 * protocol.h
 *	  The APIs that we serve, Kafka's error codes, and request and response framing.
 */
#ifndef TOPICS_KAFKA_PROTOCOL_H
#define TOPICS_KAFKA_PROTOCOL_H

#include "kafka/protocol/wire.h"

#define NEVER_FLEXIBLE PG_INT16_MAX

/*
 * Each entry has an API's name, its key, the first and last version that we
 * serve, and its first flexible version.  Produce is advertised from version 0
 * because librdkafka will not compress otherwise, but versions below 3 are
 * refused.
 */
/* clang-format off */
#define KAFKA_APIS(API) \
	API(Produce, 0, 0, 9, 9) \
	API(Fetch, 1, 4, 12, 12) \
	API(ListOffsets, 2, 1, 9, 6) \
	API(Metadata, 3, 0, 9, 9) \
	API(OffsetCommit, 8, 2, 8, 8) \
	API(OffsetFetch, 9, 1, 7, 6) \
	API(FindCoordinator, 10, 0, 4, 3) \
	API(JoinGroup, 11, 0, 9, 6) \
	API(Heartbeat, 12, 0, 4, 4) \
	API(LeaveGroup, 13, 0, 5, 4) \
	API(SyncGroup, 14, 0, 5, 4) \
	API(DescribeGroups, 15, 0, 6, 5) \
	API(ListGroups, 16, 0, 5, 3) \
	API(SaslHandshake, 17, 0, 1, NEVER_FLEXIBLE) \
	API(ApiVersions, 18, 0, 4, 3) \
	API(CreateTopics, 19, 2, 4, 5) \
	API(DeleteTopics, 20, 1, 5, 4) \
	API(DeleteRecords, 21, 0, 2, 2) \
	API(InitProducerId, 22, 0, 4, 2) \
	API(OffsetForLeaderEpoch, 23, 2, 4, 4) \
	API(DescribeConfigs, 32, 1, 4, 4) \
	API(AlterConfigs, 33, 0, 2, 2) \
	API(SaslAuthenticate, 36, 0, 2, 2) \
	API(CreatePartitions, 37, 0, 3, 2) \
	API(DeleteGroups, 42, 0, 2, 2) \
	API(IncrementalAlterConfigs, 44, 0, 1, 1) \
	API(OffsetDelete, 47, 0, 0, NEVER_FLEXIBLE)

#define API_KEY(name, key, ...) API_##name = (key),
typedef enum ApiKey
{
	KAFKA_APIS(API_KEY)
	API_KEY_LIMIT
} ApiKey;
/* clang-format on */

typedef enum KafkaError
{
	KAFKA_BUSY = -2, /* ours, and never sent: a lock is not free */
	KAFKA_UNKNOWN_SERVER_ERROR = -1,
	KAFKA_OK = 0,
	KAFKA_OFFSET_OUT_OF_RANGE = 1,
	KAFKA_CORRUPT_MESSAGE = 2,
	KAFKA_UNKNOWN_TOPIC_OR_PARTITION = 3,
	KAFKA_REQUEST_TIMED_OUT = 7,
	KAFKA_MESSAGE_TOO_LARGE = 10,
	KAFKA_OFFSET_METADATA_TOO_LARGE = 12,
	KAFKA_COORDINATOR_LOAD_IN_PROGRESS = 14,
	KAFKA_INVALID_TOPIC = 17,
	KAFKA_INVALID_REQUIRED_ACKS = 21,
	KAFKA_ILLEGAL_GENERATION = 22,
	KAFKA_INCONSISTENT_GROUP_PROTOCOL = 23,
	KAFKA_INVALID_GROUP_ID = 24,
	KAFKA_UNKNOWN_MEMBER_ID = 25,
	KAFKA_INVALID_SESSION_TIMEOUT = 26,
	KAFKA_REBALANCE_IN_PROGRESS = 27,
	KAFKA_TOPIC_AUTHORIZATION_FAILED = 29,
	KAFKA_GROUP_AUTHORIZATION_FAILED = 30,
	KAFKA_INVALID_TIMESTAMP = 32,
	KAFKA_UNSUPPORTED_SASL_MECHANISM = 33,
	KAFKA_ILLEGAL_SASL_STATE = 34,
	KAFKA_UNSUPPORTED_VERSION = 35,
	KAFKA_TOPIC_ALREADY_EXISTS = 36,
	KAFKA_INVALID_PARTITIONS = 37,
	KAFKA_INVALID_REPLICATION_FACTOR = 38,
	KAFKA_INVALID_REPLICA_ASSIGNMENT = 39,
	KAFKA_INVALID_CONFIG = 40,
	KAFKA_INVALID_REQUEST = 42,
	KAFKA_POLICY_VIOLATION = 44,
	KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER = 45,
	KAFKA_INVALID_PRODUCER_EPOCH = 47,
	KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53,
	KAFKA_STORAGE_ERROR = 56,
	KAFKA_SASL_AUTHENTICATION_FAILED = 58,
	KAFKA_NON_EMPTY_GROUP = 68,
	KAFKA_GROUP_ID_NOT_FOUND = 69,
	KAFKA_FETCH_SESSION_ID_NOT_FOUND = 70,
	KAFKA_FENCED_LEADER_EPOCH = 74,
	KAFKA_UNKNOWN_LEADER_EPOCH = 75,
	KAFKA_UNSUPPORTED_COMPRESSION_TYPE = 76,
	KAFKA_MEMBER_ID_REQUIRED = 79,
	KAFKA_GROUP_MAX_SIZE_REACHED = 81,
	KAFKA_FENCED_INSTANCE_ID = 82,
	KAFKA_GROUP_SUBSCRIBED_TO_TOPIC = 86,
	KAFKA_INVALID_RECORD = 87
} KafkaError;

typedef struct Api
{
	const char *name; /* NULL for a key that we do not serve */
	int16		min_version;
	int16		max_version;
	int16		first_flexible;
	WireLayout	request;
	Size		request_size;
	WireLayout	response;
	Size		response_size;
} Api;

extern const Api kafka_apis[API_KEY_LIMIT];

/*
 * Reads a frame's content into *header and a new *body.  Returns NULL, or what
 * is wrong.  If an ApiVersions request is newer than we know, *body is NULL and
 * the version becomes 0, because clients expect the refusal in that version.
 */
extern const char *protocol_read_request(Bytes frame, RequestHeader *header, void **body);

/* Appends a whole frame. */
extern void protocol_write_response(StringInfo out, const RequestHeader *header,
									const void *response);

#endif
