/*
 * credentials.c
 *	  DescribeUserScramCredentials: which roles can log in with SCRAM.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "libpq/scram.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "compat.h"
#include "kafka/auth/scram.h"
#include "kafka/cluster/credentials.h"
#include "kafka/process/encoding.h"
#include "kafka/topics/repeats.h"
#include "meta/query.h"

#define MECHANISM_SCRAM_SHA_256 1

/* Even whether a role has a password is hidden from others, as it is in SQL. */
static bool
may_see_others(void)
{
	return pg_class_aclcheck(AuthIdRelationId, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* Returns 0 unless the role can log in and has a SCRAM secret. */
static int
scram_iterations(Oid role)
{
	HeapTuple row = SearchSysCache1(AUTHOID, ObjectIdGetDatum(role));
	uint8	  keys[2][SCRAM_KEY_BYTES];
	int		  iterations;
	char	 *salt;
	bool	  isnull;
	Datum	  secret;

	if (row == NULL)
		return 0;
	secret = SysCacheGetAttr(AUTHOID, row, Anum_pg_authid_rolpassword, &isnull);
	if (isnull || !((Form_pg_authid) GETSTRUCT(row))->rolcanlogin ||
		!parse_scram_secret_compat(TextDatumGetCString(secret), &iterations, &salt, keys[0],
								   keys[1]))
		iterations = 0;
	ReleaseSysCache(row);
	return iterations;
}

static UserCredentials
credentials_of(const char *name, Oid role)
{
	int				iterations = scram_iterations(role);
	UserCredentials user = {name};

	if (iterations == 0)
		return (UserCredentials){name, KAFKA_RESOURCE_NOT_FOUND,
								 "No role of that name can log in with a SCRAM password."};
	wire_allocate(user.credentials, 1);
	user.credentials.items[0] = (Credential){MECHANISM_SCRAM_SHA_256, iterations};
	return user;
}

/* The items are the roles that the client may see. */
static Outcome
describe_any_user(Request *request, int item)
{
	DescribeUserScramCredentialsResponse *response = request->response;
	Oid									  role = list_nth_oid(request->progress, item);
	const char							 *name = GetUserNameFromId(role, true);
	UserCredentials						  user;

	if (name == NULL)
		return OUTCOME_REPLY;
	user = credentials_of(client_string(name), role);
	if (user.error == KAFKA_OK)
		response->users.items[response->users.count++] = user;
	return OUTCOME_REPLY;
}

static Outcome
describe_named_user(Request *request, int item)
{
	const char *name =
		((DescribeUserScramCredentialsRequest *) request->body)->users.items[item].name;
	DescribeUserScramCredentialsResponse *response = request->response;
	Repeat								  repeat = ((Repeat *) request->progress)[item];
	const char							 *ours = database_string(name);
	Oid role = ours && strlen(ours) < NAMEDATALEN ? get_role_oid(ours, true) : InvalidOid;
	UserCredentials *out;

	if (repeat == LATER_OF_SEVERAL)
		return OUTCOME_REPLY;
	out = &response->users.items[response->users.count++];
	if (repeat == FIRST_OF_SEVERAL)
		*out = (UserCredentials){name, KAFKA_DUPLICATE_RESOURCE,
								 "The request names it more than once."};
	else if (role != GetUserId() && !may_see_others())
		*out = (UserCredentials){name, KAFKA_CLUSTER_AUTHORIZATION_FAILED,
								 "Describing another role takes SELECT on pg_authid."};
	else
		*out = credentials_of(name, role);
	return OUTCOME_REPLY;
}

Outcome
handle_describe_credentials(Request *request)
{
	DescribeUserScramCredentialsRequest	 *body = request->body;
	DescribeUserScramCredentialsResponse *response = request->response;
	bool								  named = body->users.count > 0;
	int									  count;

	if (!request->resumed && named)
		request->progress = find_repeats(body->users.items, body->users.count, sizeof(Named),
										 compare_leading_names);
	else if (!request->resumed)
		request->progress =
			may_see_others()
				? catalog_query_ids("SELECT oid FROM pg_roles WHERE rolcanlogin ORDER BY rolname",
									NULL, 0)
				: list_make1_oid(GetUserId());
	count = named ? body->users.count : list_length(request->progress);
	if (!request->resumed)
		response->users.items = palloc(count * sizeof(UserCredentials));
	return request_in_steps(request, count, named ? describe_named_user : describe_any_user);
}
