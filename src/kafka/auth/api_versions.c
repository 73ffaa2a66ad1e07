/*
 * api_versions.c
 *	  ApiVersions: the requests and features that we serve.
 */
#include "postgres.h"

#include "kafka/auth/api_versions.h"
#include "kafka/process/identity.h"
#include "kafka/server/connection.h"

#define FIRST_VERSION_WITH_SOFTWARE	  3
#define FIRST_VERSION_WITH_LEVEL_ZERO 4

/* Features change only with the library, and clients only ask whether the epoch has risen. */
#define FEATURES_EPOCH 1

static FeatureRange supported[] = {{"group.version", 0, 1}, {"transaction.version", 0, 2}};
static FeatureRange finalized[] = {{"group.version", 1, 1}, {"transaction.version", 2, 2}};

static void
list_features(ApiVersionsResponse *response, int16 version)
{
	response->supported.items = supported;
	response->supported.count = version >= FIRST_VERSION_WITH_LEVEL_ZERO ? lengthof(supported) : 0;
	response->features_epoch = FEATURES_EPOCH;
	response->finalized.items = finalized;
	response->finalized.count = lengthof(finalized);
}

/* A client may say which broker it means to reach, in case another has taken over the address. */
static KafkaError
check_destination(const ApiVersionsRequest *body)
{
	if ((body->cluster_id == NULL) != (body->node_id == -1))
		return KAFKA_INVALID_REQUEST;
	if (body->cluster_id != NULL && cluster_id() != NULL &&
		(body->node_id != broker_of_node(this_node()) ||
		 strcmp(body->cluster_id, cluster_id()) != 0))
		return KAFKA_REBOOTSTRAP_REQUIRED;
	return KAFKA_OK;
}

static bool
names_java(const ApiVersionsRequest *body)
{
	Bytes java = bytes_from_cstring("apache-kafka-java");

	return body->software_name.len == java.len &&
		   memcmp(body->software_name.data, java.data, java.len) == 0;
}

/* Others may need a plug-in, as kafka-python does.  librdkafka's bindings have names of their own. */
static bool
names_client_with_codecs(const ApiVersionsRequest *body)
{
	static const char *const parts[] = {"apache-kafka-java", "rdkafka", "confluent-kafka", "sarama",
										"kgo"};
	Bytes					 name = body->software_name;

	for (size_t i = 0; i < lengthof(parts) && name.len > 0; i++)
	{
		if (memmem(name.data, name.len, parts[i], strlen(parts[i])) != NULL)
			return true;
	}
	return false;
}

Outcome
handle_api_versions(Request *request)
{
	ApiVersionsResponse *response = request->response;

	request->connection->asked_versions = true;
	request->connection->named_software |= request->header.version >= FIRST_VERSION_WITH_SOFTWARE;
	response->features_epoch = -1;
	if (request->body == NULL)
		response->error = KAFKA_UNSUPPORTED_VERSION;
	else if ((response->error = check_destination(request->body)) != KAFKA_OK)
		return OUTCOME_REPLY;
	else
	{
		request->connection->news.is_java |= names_java(request->body);
		request->connection->has_codecs |= names_client_with_codecs(request->body);
	}

	response->apis.items = palloc(API_KEY_LIMIT * sizeof(ApiRange));
	for (int key = 0; key < API_KEY_LIMIT; key++)
		if (kafka_apis[key].name != NULL)
			response->apis.items[response->apis.count++] =
				(ApiRange){(int16) key, kafka_apis[key].min_version, kafka_apis[key].max_version};
	list_features(response, request->header.version);
	return OUTCOME_REPLY;
}
