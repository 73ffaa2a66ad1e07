/*
 * login.c
 *	  Logging in with SASL.
 */
#include "postgres.h"

#include "libpq/crypt.h"
#include "libpq/libpq-be.h"
#include "libpq/scram.h"
#include "utils/acl.h"

#include "kafka/auth/login.h"
#include "kafka/auth/peer.h"
#include "kafka/auth/scram.h"
#include "kafka/auth/session.h"
#include "kafka/process/encoding.h"

#define SCRAM_MECHANISM "SCRAM-SHA-256"
#define PLAIN_MECHANISM "PLAIN"

typedef struct Login
{
	bool  plain;
	Scram scram;
} Login;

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

/*
 * Converts the name to the database's encoding if it can, and cuts it as the SQL
 * port does.  Were the two ports to read a name differently, their salts would
 * show whether the role exists.
 */
static char *
role_name(const char *utf8)
{
	const char *name = database_string(utf8);

	return pnstrdup(name != NULL ? name : utf8, NAMEDATALEN - 1);
}

/* Only "message" goes to the client; the rest is for the log. */
static Outcome
fail_login(Request *request, const char *message, const char *detail, const char *hint)
{
	SaslAuthenticateResponse *response = request->response;

	ereport(LOG, (errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
				  errmsg("Kafka login failed: %s", message),
				  detail != NULL ? errdetail_internal("%s", detail) : 0,
				  hint != NULL ? errhint("%s", hint) : 0,
				  request->connection != NULL
					  ? errcontext("connection from %s", request->connection->host)
					  : 0));
	response->error = KAFKA_SASL_AUTHENTICATION_FAILED;
	response->message = psprintf("Authentication failed: %s", message);
	return OUTCOME_LAST_REPLY;
}

static Outcome
fail_password(Request *request, const char *detail, const char *hint)
{
	return fail_login(request, "wrong user name or password", detail, hint);
}

/*
 * Returns OUTCOME_REPLY, and sets *demand, if pg_hba.conf lets the client try
 * this role.  That comes before any look at a password, so that a host which is
 * rejected cannot test its guesses.
 */
static Outcome
consult_hba(Request *request, const char *role, Demand *demand)
{
	Peer		peer = peer_of(request->connection);
	Verdict		verdict = hba_judge(&peer, role);
	const char *detail;

	*demand = verdict.demand;
	if (verdict.demand == DEMAND_HOST_NAME)
	{
		request->retry_at = peer_look_up_host_name(request->connection);
		return OUTCOME_RETRY;
	}
	if (verdict.demand != DEMAND_IMPOSSIBLE)
		return OUTCOME_REPLY;
	detail = psprintf("The role is \"%s\", and the connection %s.", role,
					  peer.has_certificate ? psprintf("has certificate \"%s\"", peer.subject)
					  : peer.tls		   ? "uses TLS"
										   : "does not use TLS");
	if (verdict.line > 0)
		detail = psprintf("%s It matched line %d.", detail, verdict.line);
	return fail_login(request, verdict.problem, detail, NULL);
}

/* Call this once the client has proved who it is.  The role may still be refused. */
static Outcome
finish_login(Request *request, const char *role, const char *method)
{
	Connection *connection = request->connection;
	Client		client = {get_role_oid(role, true),
						  .by_password = strcmp(method, CERTIFICATE_METHOD) != 0};
	const char *problem = session_begin(connection, client, method);

	if (problem != NULL)
		return fail_login(request, problem, psprintf("The role is \"%s\".", role), NULL);
	connection->login = NULL;
	connection->bare_tokens = false;
	return OUTCOME_REPLY;
}

/* The salt and iterations that the SQL port makes up for a role with no SCRAM secret. */
static const char *
mock_parameters(const char *role)
{
	static const char first[] = "n,,n=,r=x";
	Port			  port = {.user_name = unconstify(char *, role)};
	void			 *exchange = pg_be_scram_mech.init(&port, SCRAM_MECHANISM, NULL);
	char			 *challenge;
	int				  length;
	const char		 *why;

	if (pg_be_scram_mech.exchange(exchange, first, sizeof(first) - 1, &challenge, &length, &why) !=
		PG_SASL_EXCHANGE_CONTINUE)
		elog(ERROR, "could not make up a SCRAM challenge");
	return pstrdup(strchr(challenge, ',') + 1);
}

static Outcome
begin_scram(Request *request, Scram *scram, const char *message)
{
	Scram		  trial = {0};
	const char	 *role;
	const char	 *secret;
	const char	 *mock;
	const char	 *why;
	Demand		  demand;
	Outcome		  outcome;
	MemoryContext previous;

	/* The request may be tried many times, so nothing is kept until it goes through. */
	if (!scram_read_first(&trial, message))
		return fail_login(request, "malformed SCRAM message", NULL, NULL);
	role = role_name(trial.user);
	if ((outcome = consult_hba(request, role, &demand)) != OUTCOME_REPLY)
		return outcome;
	secret = get_role_password(role, &why);
	mock = mock_parameters(role);

	previous = MemoryContextSwitchTo(request->connection->context);
	scram_read_first(scram, message);
	((SaslAuthenticateResponse *) request->response)->token =
		bytes_from_cstring(scram_challenge(scram, secret, mock));
	MemoryContextSwitchTo(previous);
	return OUTCOME_REPLY;
}

static Outcome
end_scram(Request *request, Scram *scram, const char *message)
{
	const char *role = role_name(scram->user);
	const char *answer;
	const char *why;
	Demand		demand;
	Outcome		outcome = consult_hba(request, role, &demand); /* it may have been reloaded */

	if (outcome != OUTCOME_REPLY)
		return outcome;
	answer = scram_verify(scram, message);
	if (get_role_password(role, &why) == NULL)
		return fail_password(request, why, NULL);
	if (!scram->has_secret)
		return fail_password(request, psprintf("User \"%s\" has no SCRAM secret.", role),
							 "Set the password again, with password_encryption = 'scram-sha-256'.");

	/* We never see the password, so we cannot tell whether this is the cause. */
	if (answer == NULL)
		return fail_password(
			request, psprintf("Password does not match for user \"%s\".", role),
			"PostgreSQL normalizes a password that is not ASCII with SASLprep, and Kafka's clients "
			"do not. Give the client normalize(password, NFKC), or use PLAIN over TLS.");
	if ((outcome = finish_login(request, role, SCRAM_MECHANISM)) == OUTCOME_REPLY)
		((SaslAuthenticateResponse *) request->response)->token = bytes_from_cstring(answer);
	return outcome;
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

static Outcome
continue_plain(Request *request)
{
	PlainLogin	plain;
	const char *role;
	const char *secret;
	Demand		demand;
	Outcome		outcome;

	if (!read_plain_token(request, &plain))
		return fail_login(request, "malformed PLAIN message", NULL, NULL);
	role = role_name(plain.user);
	if ((outcome = consult_hba(request, role, &demand)) != OUTCOME_REPLY)
		return outcome;
	if (demand == DEMAND_CERTIFICATE)
		return finish_login(request, role, CERTIFICATE_METHOD);

	/* The client is not told more, as that would show that the role exists. */
	secret = get_role_password(role, &plain.why);
	if (demand == DEMAND_SCRAM_PASSWORD && secret != NULL &&
		get_password_type(secret) != PASSWORD_TYPE_SCRAM_SHA_256)
		return fail_password(
			request,
			psprintf("User \"%s\" has no SCRAM secret, and pg_hba.conf asks for one.", role), NULL);

	/* Deriving a key from the password takes milliseconds, so a worker checks it. */
	return request->approved ? finish_login(request, role, PLAIN_MECHANISM) : OUTCOME_FORWARD;
}

/* A "trust" line still needs the password, as SCRAM cannot succeed without it. */
Outcome
handle_sasl_authenticate(Request *request)
{
	Login *login = request->connection->login;
	Bytes  token = ((SaslAuthenticateRequest *) request->body)->token;

	if (login == NULL)
	{
		((SaslAuthenticateResponse *) request->response)->error = KAFKA_ILLEGAL_SASL_STATE;
		return OUTCOME_LAST_REPLY;
	}
	if (login->plain)
		return continue_plain(request);
	if (!bytes_are_utf8(token))
		return fail_login(request, "malformed SCRAM message", NULL, NULL);
	if (login->scram.nonce == NULL)
		return begin_scram(request, &login->scram, pnstrdup(token.data, token.len));
	return end_scram(request, &login->scram, pnstrdup(token.data, token.len));
}

static bool
check_plain_password(void *argument)
{
	PlainLogin *login = argument;
	const char *role = role_name(login->user);
	const char *secret = get_role_password(role, &login->why);

	login->verified = secret != NULL &&
					  plain_crypt_verify(role, secret, login->password, &login->why) == STATUS_OK;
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
		return fail_password(request, error->message, NULL);
	return login.verified ? OUTCOME_APPROVED : fail_password(request, login.why, NULL);
}
