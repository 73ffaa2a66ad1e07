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

static bool
serves(int key, int16 version)
{
	return kafka_apis[key].name != NULL && kafka_apis[key].max_version >= version;
}

static void
add_feature(Request *request, const char *name, int16 level)
{
	ApiVersionsResponse *response = request->response;

	if (request->header.version >= FIRST_VERSION_WITH_LEVEL_ZERO)
		response->supported.items[response->supported.count++] = (FeatureRange){name, 0, level};
	response->finalized.items[response->finalized.count++] = (FeatureRange){name, level, level};
}

static void
list_features(Request *request)
{
	ApiVersionsResponse *response = request->response;

	response->features_epoch = FEATURES_EPOCH;
	response->supported.items = palloc(2 * sizeof(FeatureRange));
	response->finalized.items = palloc(2 * sizeof(FeatureRange));
	if (serves(68, 0))
		add_feature(request, "group.version", 1);
	if (serves(API_EndTxn, 5))
		add_feature(request, "transaction.version", 2);
}

/* A client may say which broker it means to reach, in case another has taken over the address. */
static KafkaError
check_destination(const ApiVersionsRequest *body)
{
	if ((body->cluster_id == NULL) != (body->node_id == -1))
		return KAFKA_INVALID_REQUEST;
	if (body->cluster_id != NULL &&
		(body->node_id != NODE_ID || strcmp(body->cluster_id, cluster_id()) != 0))
		return KAFKA_REBOOTSTRAP_REQUIRED;
	return KAFKA_OK;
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

	response->apis.items = palloc(API_KEY_LIMIT * sizeof(ApiRange));
	for (int key = 0; key < API_KEY_LIMIT; key++)
		if (kafka_apis[key].name != NULL)
			response->apis.items[response->apis.count++] =
				(ApiRange){(int16) key, kafka_apis[key].min_version, kafka_apis[key].max_version};
	list_features(request);
	return OUTCOME_REPLY;
}
