/*
 * acls.c
 *	  DescribeAcls: the grants on the topics that the client can see, in Kafka's terms.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "kafka/cluster/acls.h"
#include "kafka/process/encoding.h"
#include "kafka/records/topic_access.h"
#include "meta/tables.h"

/* Kafka's numbers.  In a filter, 1 matches any value of each kind, and 0 is invalid. */
#define ANY				 1
#define ACL_ON_TOPIC	 2
#define ACL_ON_CLUSTER	 4
#define PATTERN_MATCH	 2
#define PATTERN_LITERAL	 3
#define PERMISSION_ALLOW 3
#define LAST_OPERATION	 11

#define CLUSTER_NAME "kafka-cluster"

#define MAY_SEE		   (MAY_DESCRIBE | MAY_DESCRIBE_CONFIGS)
#define MAY_ADMINISTER (MAY_SEE | MAY_DELETE | MAY_ALTER | MAY_ALTER_CONFIGS)

typedef struct Grant
{
	Oid	  role;
	int32 operations; /* MAY_* bits */
} Grant;

static bool
text_matches(const char *filter, const char *text)
{
	return filter == NULL || strcmp(filter, text) == 0;
}

static bool
wants_resource(const DescribeAclsRequest *filter, int8 type, const char *name)
{
	return (filter->type == ANY || filter->type == type) && text_matches(filter->name, name) &&
		   (filter->pattern == ANY || filter->pattern == PATTERN_MATCH ||
			filter->pattern == PATTERN_LITERAL) &&
		   text_matches(filter->host, "*") &&
		   (filter->permission == ANY || filter->permission == PERMISSION_ALLOW);
}

static int
compare_grants(const void *a, const void *b)
{
	Oid left = ((const Grant *) a)->role;
	Oid right = ((const Grant *) b)->role;

	return (left > right) - (left < right);
}

static void
add_acls(const DescribeAclsRequest *filter, Grant grant, ResourceAcls *out)
{
	const char *role = grant.role == ACL_ID_PUBLIC ? "*" : GetUserNameFromId(grant.role, true);
	const char *principal = role != NULL ? psprintf("User:%s", client_string(role)) : NULL;

	if (principal == NULL || !text_matches(filter->principal, principal))
		return;
	for (int8 operation = 0; operation <= LAST_OPERATION; operation++)
		if (grant.operations & (1 << operation) &&
			(filter->operation == ANY || filter->operation == operation))
			out->acls.items[out->acls.count++] =
				(DescribedAcl){principal, "*", operation, PERMISSION_ALLOW};
}

static int32
operations_of(AclMode privileges)
{
	return (privileges & ACL_SELECT ? MAY_SEE | MAY_READ : 0) |
		   (privileges & ACL_INSERT ? MAY_SEE | MAY_WRITE : 0) |
		   (privileges & ACL_CREATE ? MAY_CREATE : 0);
}

/* A role can have a privilege from several grantors, and Kafka lists it once. */
static void
add_resource(Request *request, int8 type, const char *name, const Acl *acl, Grant owner)
{
	DescribeAclsResponse *response = request->response;
	int					  count = ACL_NUM(acl) + 1;
	Grant				 *grants = palloc(count * sizeof(Grant));
	ResourceAcls		  out = {type, pstrdup(name), PATTERN_LITERAL};

	grants[0] = owner;
	for (int i = 1; i < count; i++)
		grants[i] = (Grant){ACL_DAT(acl)[i - 1].ai_grantee,
							operations_of(ACLITEM_GET_PRIVS(ACL_DAT(acl)[i - 1]))};
	qsort(grants, count, sizeof(Grant), compare_grants);
	out.acls.items = palloc((Size) count * LAST_OPERATION * sizeof(DescribedAcl));
	for (int i = 0; i < count; i++)
	{
		if (i + 1 < count && grants[i + 1].role == grants[i].role)
			grants[i + 1].operations |= grants[i].operations;
		else
			add_acls(request->body, grants[i], &out);
	}
	if (out.acls.count > 0)
		response->resources.items[response->resources.count++] = out;
}

static Acl *
acl_of(int cache, HeapTuple row, AttrNumber column, ObjectType type, Oid owner)
{
	bool  isnull;
	Datum acl = SysCacheGetAttr(cache, row, column, &isnull);

	return isnull ? acldefault(type, owner) : DatumGetAclP(acl);
}

/* The items are the ids of all topics. */
static Outcome
add_topic(Request *request, int item)
{
	const Topic *topic = topic_find_by_id(list_nth_int(request->progress, item));
	HeapTuple	 row;
	Oid			 owner;

	if (topic == NULL || !wants_resource(request->body, ACL_ON_TOPIC, topic->name) ||
		!topic_allows(topic, GetUserId(), TOPIC_DESCRIBE))
		return OUTCOME_REPLY;
	row = SearchSysCache1(RELOID, ObjectIdGetDatum(topic->relid));
	if (row == NULL)
		return OUTCOME_REPLY;
	owner = ((Form_pg_class) GETSTRUCT(row))->relowner;
	add_resource(request, ACL_ON_TOPIC, topic->name,
				 acl_of(RELOID, row, Anum_pg_class_relacl, OBJECT_TABLE, owner),
				 (Grant){owner, MAY_ADMINISTER});
	ReleaseSysCache(row);
	return OUTCOME_REPLY;
}

/* Kafka's CREATE on the cluster is ours on the topics' schema. */
static void
add_cluster(Request *request)
{
	HeapTuple row = SearchSysCache1(NAMESPACENAME, CStringGetDatum(TOPIC_SCHEMA));
	Oid		  owner;

	if (row == NULL)
		return;
	owner = ((Form_pg_namespace) GETSTRUCT(row))->nspowner;
	add_resource(request, ACL_ON_CLUSTER, CLUSTER_NAME,
				 acl_of(NAMESPACENAME, row, Anum_pg_namespace_nspacl, OBJECT_SCHEMA, owner),
				 (Grant){owner, 0});
	ReleaseSysCache(row);
}

Outcome
handle_describe_acls(Request *request)
{
	DescribeAclsRequest	 *body = request->body;
	DescribeAclsResponse *response = request->response;

	if (body->type < ANY || body->pattern < ANY || body->operation < ANY || body->permission < ANY)
	{
		response->error = KAFKA_INVALID_REQUEST;
		response->message = "The filter has an UNKNOWN element.";
		return OUTCOME_REPLY;
	}
	if (!request->resumed)
	{
		request->progress = topic_list_ids();
		response->resources.items =
			palloc((list_length(request->progress) + 1) * sizeof(ResourceAcls));
		if (wants_resource(body, ACL_ON_CLUSTER, CLUSTER_NAME))
			add_cluster(request);
	}
	return request_in_steps(request, list_length(request->progress), add_topic);
}
