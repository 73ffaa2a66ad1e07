/*
 * describe_configs.c
 *	  DescribeConfigs and ListConfigResources.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "admin/admin.h"
#include "kafka/cluster/broker_settings.h"
#include "kafka/cluster/describe_configs.h"
#include "kafka/topics/brokers.h"
#include "kafka/topics/repeats.h"
#include "kafka/topics/topic_settings.h"

#define ALL_RESOURCES \
	(RESOURCE_TOPIC | RESOURCE_BROKER | RESOURCE_BROKER_LOGGER | RESOURCE_CLIENT_METRICS | \
	 RESOURCE_GROUP)

typedef struct Progress
{
	Repeat	  *repeats;
	ConfigList broker; /* made when first wanted */
} Progress;

static bool
is_wanted(const ConfigQuery *query, const char *name)
{
	wire_foreach (Word, key, query->keys)
		if (strcmp(key->value, name) == 0)
			return true;
	return query->keys.count <= 0;
}

static void
allocate_configs(const ConfigQuery *query, int most, DescribedResource *out)
{
	if (query->keys.count > 0)
		most = Min(most, query->keys.count);
	out->configs.items = palloc(most * sizeof(DescribedConfig));
}

static void
add_config(const Request *request, DescribedConfig config, DescribedResource *out)
{
	if (((DescribeConfigsRequest *) request->body)->want_synonyms)
	{
		wire_allocate(config.synonyms, 1);
		config.synonyms.items[0] = (ConfigSynonym){config.name, config.value, config.source};
	}
	out->configs.items[out->configs.count++] = config;
}

static void
describe_topic(const Request *request, const ConfigQuery *query, DescribedResource *out)
{
	Topic *topic;

	out->error = topic_name_is_valid(query->name) ? find_topic(query->name, TOPIC_DESCRIBE, &topic)
												  : KAFKA_INVALID_TOPIC;
	if (out->error != KAFKA_OK)
		return;
	allocate_configs(query, TOPIC_SETTINGS, out);
	for (int i = 0; i < TOPIC_SETTINGS; i++)
		if (is_wanted(query, topic_settings[i].name))
			add_config(request, describe_setting(topic, &topic_settings[i]), out);
}

/* Returns NULL, or why there is no such resource. */
static const char *
list_settings(Progress *progress, const ConfigQuery *query, ConfigList *list)
{
	if (query->type == RESOURCE_BROKER || query->type == RESOURCE_BROKER_LOGGER)
	{
		/* An empty name asks for what was set for all brokers at run time, which is nothing. */
		if (query->type == RESOURCE_BROKER && query->name[0] == '\0')
			return NULL;
		if (strcmp(query->name, psprintf("%d", broker_of_node(this_node()))) != 0)
			return "That is not this broker's id.";
		if (query->type == RESOURCE_BROKER && progress->broker.count == 0)
			progress->broker = broker_settings();
		*list = query->type == RESOURCE_BROKER ? progress->broker : logger_settings();
		return NULL;
	}
	if (query->type != RESOURCE_GROUP && query->type != RESOURCE_CLIENT_METRICS)
		return "The type of resource is unknown.";
	if (query->name[0] == '\0')
		return "The name must not be empty.";
	*list = query->type == RESOURCE_GROUP ? group_settings() : client_metrics_settings();
	return NULL;
}

static Outcome
describe_item(Request *request, int item)
{
	const ConfigQuery *query = &((DescribeConfigsRequest *) request->body)->resources.items[item];
	DescribeConfigsResponse *response = request->response;
	Progress				*progress = request->progress;
	ConfigList				 list = {0};
	DescribedResource		*out;

	/* Each is given whole only once, or a small request could get a huge answer. */
	if (progress->repeats[item] == LATER_OF_SEVERAL && query->keys.count <= 0)
		return OUTCOME_REPLY;
	out = &response->resources.items[response->resources.count++];
	*out = (DescribedResource){KAFKA_OK, NULL, query->type, query->name};
	if (query->type == RESOURCE_TOPIC)
	{
		describe_topic(request, query, out);
		return OUTCOME_REPLY;
	}
	out->message = list_settings(progress, query, &list);
	out->error = out->message != NULL ? KAFKA_INVALID_REQUEST : KAFKA_OK;
	allocate_configs(query, list.count, out);
	for (int i = 0; i < list.count; i++)
		if (is_wanted(query, list.items[i].name))
			add_config(request, list.items[i], out);
	return OUTCOME_REPLY;
}

static int
compare_queries(const void *a, const void *b)
{
	const ConfigQuery *left = a;
	const ConfigQuery *right = b;

	if (left->type != right->type)
		return left->type - right->type;
	if ((left->keys.count > 0) != (right->keys.count > 0))
		return left->keys.count > 0 ? 1 : -1;
	return strcmp(left->name, right->name);
}

Outcome
handle_describe_configs(Request *request)
{
	DescribeConfigsRequest	*body = request->body;
	DescribeConfigsResponse *response = request->response;

	if (!request->resumed)
	{
		Progress *progress = request->progress = palloc0(sizeof(Progress));

		progress->repeats = find_repeats(body->resources.items, body->resources.count,
										 sizeof(ConfigQuery), compare_queries);
		response->resources.items = palloc(body->resources.count * sizeof(DescribedResource));
	}
	return request_in_steps(request, body->resources.count, describe_item);
}

/* The items are the ids of all topics. */
static Outcome
list_topic(Request *request, int item)
{
	ListConfigResourcesResponse *response = request->response;
	const Topic					*topic = topic_find_by_id(list_nth_int(request->progress, item));

	if (topic != NULL && topic_allows(topic, GetUserId(), TOPIC_DESCRIBE))
		response->resources.items[response->resources.count++] =
			(ConfigResource){pstrdup(topic->name), RESOURCE_TOPIC};
	return OUTCOME_REPLY;
}

/* Returns the types as bits, or 0 if one is unknown.  Version 0 knows only client metrics. */
static int
wanted_types(const Request *request)
{
	int types = request->header.version == 0 ? RESOURCE_CLIENT_METRICS : 0;

	wire_foreach (Int8Item, type, ((ListConfigResourcesRequest *) request->body)->types)
	{
		if (!(type->value & ALL_RESOURCES) || (type->value & (type->value - 1)) != 0)
			return 0;
		types |= type->value;
	}
	return types != 0 ? types : ALL_RESOURCES;
}

/* Kafka lists only the groups and client metrics that have been configured through it. */
Outcome
handle_list_config_resources(Request *request)
{
	ListConfigResourcesResponse *response = request->response;

	if (!request->resumed)
	{
		int		types = wanted_types(request);
		Brokers brokers = cluster_brokers();

		response->error = types != 0 ? KAFKA_OK : KAFKA_UNSUPPORTED_VERSION;
		request->progress = types & RESOURCE_TOPIC ? topic_list_ids() : NIL;
		response->resources.items =
			palloc((list_length(request->progress) + 2 * brokers.count) * sizeof(ConfigResource));
		for (int8 type = RESOURCE_BROKER_LOGGER; type >= RESOURCE_BROKER; type /= 2)
			for (int i = 0; i < brokers.count && types & type; i++)
				response->resources.items[response->resources.count++] =
					(ConfigResource){psprintf("%d", brokers.items[i].node_id), type};
	}
	return request_in_steps(request, list_length(request->progress), list_topic);
}
