/*
 * login.c
 *	  The requests that open a connection: ApiVersions and SASL.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/extension.h"
#include "libpq/crypt.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "kafka/auth/login.h"
#include "kafka/auth/scram.h"
#include "kafka/auth/session.h"
#include "kafka/process/encoding.h"
#include "kafka/process/settings.h"

#define SCRAM_MECHANISM "SCRAM-SHA-256"
#define PLAIN_MECHANISM "PLAIN"

typedef struct Login
{
	bool  plain;
	Scram scram;
} Login;

Outcome
handle_api_versions(Request *request)
{
	ApiVersionsResponse *response = request->response;

	if (request->body == NULL)
		response->error = KAFKA_UNSUPPORTED_VERSION;
	if (request->header.version >= 3)
		request->connection->named_software = true;
	response->apis.items = palloc(API_KEY_LIMIT * sizeof(ApiRange));
	for (int key = 0; key < API_KEY_LIMIT; key++)
		if (kafka_apis[key].name != NULL)
			response->apis.items[response->apis.count++] =
				(ApiRange){(int16) key, kafka_apis[key].min_version, kafka_apis[key].max_version};
	return OUTCOME_REPLY;
}

Outcome
handle_sasl_handshake(Request *request)
{
	static Word			   mechanisms[] = {{SCRAM_MECHANISM}, {PLAIN_MECHANISM}};
	const char			  *chosen = ((SaslHandshakeRequest *) request->body)->mechanism;
	SaslHandshakeResponse *response = request->response;
	Connection			  *connection = request->connection;
	bool				   plain = connection->tls != NULL && strcmp(chosen, PLAIN_MECHANISM) == 0;

	response->mechanisms.items = mechanisms;
	response->mechanisms.count = connection->tls != NULL ? 2 : 1;
	if (connection->login != NULL || OidIsValid(connection->client.role))
		response->error = KAFKA_ILLEGAL_SASL_STATE;
	else if (!plain && strcmp(chosen, SCRAM_MECHANISM) != 0)
		response->error = KAFKA_UNSUPPORTED_SASL_MECHANISM;
	if (response->error != KAFKA_OK)
		return OUTCOME_LAST_REPLY;

	connection->login = MemoryContextAllocZero(connection->context, sizeof(Login));
	connection->login->plain = plain;
	connection->bare_tokens = request->header.version == 0;
	return OUTCOME_REPLY;
}

/* Converts the name to the database's encoding.  Returns NULL if no role can have it. */
static const char *
role_name(const char *utf8)
{
	const char *name = database_string(utf8);

	return name != NULL && strlen(name) < NAMEDATALEN ? name : NULL;
}

/* Returns NULL, and sets *why, if the role has no password that is still valid. */
static const char *
role_secret(const char *user, const char **why)
{
	const char *name = role_name(user);

	*why = "The role's name is not valid.";
	return name != NULL ? get_role_password(name, why) : NULL;
}

/* Only "message" goes to the client; "detail" is for the log. */
static Outcome
fail_login(Request *request, const char *message, const char *detail)
{
	SaslAuthenticateResponse *response = request->response;

	ereport(LOG, (errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
				  errmsg("Kafka login failed: %s", message),
				  detail != NULL ? errdetail_internal("%s", detail) : 0,
				  request->connection != NULL
					  ? errcontext("connection from %s", request->connection->host)
					  : 0));
	response->error = KAFKA_SASL_AUTHENTICATION_FAILED;
	response->message = psprintf("Authentication failed: %s", message);
	return OUTCOME_LAST_REPLY;
}

static Outcome
fail_password(Request *request, const char *detail)
{
	return fail_login(request, "wrong user name or password", detail);
}

/* Call this once the password has proved right.  The role may still be refused. */
static Outcome
finish_login(Request *request, const char *user)
{
	Connection *connection = request->connection;
	Client		client = {get_role_oid(role_name(user), true), .by_password = true};
	const char *problem = session_begin(
		connection, client, connection->login->plain ? PLAIN_MECHANISM : SCRAM_MECHANISM);

	if (problem != NULL)
		return fail_login(request, problem, psprintf("The role is \"%s\".", role_name(user)));

	connection->login = NULL;
	connection->bare_tokens = false;
	return OUTCOME_REPLY;
}

static Outcome
continue_scram(Request *request, Scram *scram, Bytes token)
{
	SaslAuthenticateResponse *response = request->response;
	const char				 *message = pnstrdup(token.data, token.len);
	const char				 *answer;
	const char				 *why;

	if (!bytes_are_utf8(token))
		return fail_login(request, "malformed SCRAM message", NULL);
	if (scram->nonce == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(request->connection->context);

		answer = scram_read_first(scram, message)
					 ? scram_challenge(scram, role_secret(scram->user, &why))
					 : NULL;
		MemoryContextSwitchTo(previous);
		if (answer == NULL)
			return fail_login(request, "malformed SCRAM message", NULL);
		response->token = bytes_from_cstring(answer);
		return OUTCOME_REPLY;
	}

	answer = scram_verify(scram, message);
	if (role_secret(scram->user, &why) == NULL)
		return fail_password(request, why);
	if (answer == NULL)
		return fail_password(request,
							 psprintf(scram->has_secret ? "Password does not match for user \"%s\"."
														: "User \"%s\" has no SCRAM secret.",
									  role_name(scram->user)));
	if (finish_login(request, scram->user) != OUTCOME_REPLY)
		return OUTCOME_LAST_REPLY;
	response->token = bytes_from_cstring(answer);
	return OUTCOME_REPLY;
}

typedef struct PlainLogin
{
	const char *user;
	const char *password;
	const char *why;
	bool		verified;
} PlainLogin;

/* The token is the role to act as, the user and the password, with a zero byte between. */
static bool
read_plain_token(const Request *request, PlainLogin *login)
{
	Bytes		token = ((SaslAuthenticateRequest *) request->body)->token;
	char	   *acting_as = palloc0(token.len + 3);
	const char *end = acting_as + token.len;

	memcpy(acting_as, token.data, token.len);
	login->user = acting_as + strlen(acting_as) + 1;
	login->password = login->user + strlen(login->user) + 1;
	return login->password + strlen(login->password) == end &&
		   bytes_are_utf8(bytes_from_cstring(login->user)) &&
		   (acting_as[0] == '\0' || strcmp(acting_as, login->user) == 0);
}

Outcome
handle_sasl_authenticate(Request *request)
{
	Login	  *login = request->connection->login;
	PlainLogin plain;

	if (login == NULL)
	{
		((SaslAuthenticateResponse *) request->response)->error = KAFKA_ILLEGAL_SASL_STATE;
		return OUTCOME_LAST_REPLY;
	}
	if (!login->plain)
		return continue_scram(request, &login->scram,
							  ((SaslAuthenticateRequest *) request->body)->token);
	if (!read_plain_token(request, &plain))
		return fail_login(request, "malformed PLAIN message", NULL);

	/* Deriving a key from the password takes milliseconds, so a worker checks it. */
	return request->approved ? finish_login(request, plain.user) : OUTCOME_FORWARD;
}

static bool
check_plain_password(void *argument)
{
	PlainLogin *login = argument;
	const char *secret = role_secret(login->user, &login->why);

	login->verified =
		secret != NULL && plain_crypt_verify(role_name(login->user), secret, login->password,
											 &login->why) == STATUS_OK;
	return true;
}

Outcome
verify_plain_password(Request *request)
{
	PlainLogin login = {0};
	ErrorData *error;

	read_plain_token(request, &login);
	error = try_transaction(check_plain_password, &login);
	if (error != NULL)
		return fail_password(request, error->message);
	return login.verified ? OUTCOME_APPROVED : fail_password(request, login.why);
}

typedef struct AnonymousLogin
{
	Connection *connection;
	const char *problem;
} AnonymousLogin;

static bool
check_anonymous_role(void *argument)
{
	AnonymousLogin *login = argument;

	login->problem = session_begin(
		login->connection,
		(Client){get_role_oid(kafka_settings.anonymous_role, true), .anonymous = true},
		"anonymous");
	return true;
}

bool
login_anonymously(Connection *connection)
{
	AnonymousLogin login = {connection};
	ErrorData	  *error;

	if (connection->login != NULL)
		login.problem = "it did not finish logging in";
	else if (kafka_settings.anonymous_role[0] == '\0')
		login.problem =
			"it did not log in with SASL, and pg_topics.kafka_anonymous_role is not set";
	else if ((error = try_transaction(check_anonymous_role, &login)) != NULL)
		login.problem = error->message;

	if (login.problem != NULL)
		connection_close(connection, login.problem);
	return login.problem == NULL;
}
