/*
 * hba.c
 *	  What pg_hba.conf and pg_ident.conf say of a Kafka client.
 *
 * PostgreSQL parses and matches.  We give it a made-up Port, and read the line
 * that it finds.
 */
#include "postgres.h"

#include <pthread.h>

#include "commands/dbcommands.h"
#include "libpq/libpq-be.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "kafka/auth/hba.h"

/*
 * The parsed files are in children of PostmasterContext, which a background
 * worker deletes before any code of ours runs.  PostgreSQL's pointers to them
 * would then dangle, and even loading the files again would free them twice.  So
 * we move them out as each process is forked.  That also gives a new listener
 * the rules in force, not those in a file that has been edited since.
 */
static void
keep_rules(void)
{
	while (PostmasterContext != NULL && PostmasterContext->firstchild != NULL)
		MemoryContextSetParent(PostmasterContext->firstchild, TopMemoryContext);
}

void
hba_init(void)
{
	if (pthread_atfork(NULL, NULL, keep_rules) != 0)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
}

/*
 * PostgreSQL compiles and runs the files' regular expressions before it has
 * chosen a database, so they work on bytes.  They must do so here too.
 */
static void
call_without_encoding(void (*work)(void *), void *argument)
{
	int encoding = GetDatabaseEncoding();
	int log_level = log_min_messages;

	SetDatabaseEncoding(PG_SQL_ASCII);
	PG_TRY();
	{
		work(argument);
	}
	PG_FINALLY();
	{
		SetDatabaseEncoding(encoding);
		log_min_messages = log_level;
	}
	PG_END_TRY();
}

static void
load_files(void *unused)
{
	/* The postmaster logs what is wrong with them. */
	log_min_messages = FATAL;
	PostmasterContext = TopMemoryContext;
	load_hba();
	load_ident();
	PostmasterContext = NULL;
}

void
hba_reload(void)
{
	call_without_encoding(load_files, NULL);
}

typedef struct Match
{
	const Peer *peer;
	Port		port;
	bool		certificate_fits;
} Match;

static void
find_line(void *argument)
{
	Match		  *match = argument;
	const Peer	  *peer = match->peer;
	const HbaLine *line;
	const char	  *name;

	hba_getauthmethod(&match->port);
	line = match->port.hba;
	if (line->clientcert != clientCertFull || !peer->has_certificate)
		return;
	name = line->clientcertname == clientCertDN ? peer->subject : peer->common_name;

	/* It would log each mismatch, and the search for a certificate's role meets many. */
	log_min_messages = FATAL;
	match->certificate_fits = name[0] != '\0' && check_usermap(line->usermap, match->port.user_name,
															   name, false) == STATUS_OK;
}

static Verdict
judge_line(const Match *match)
{
	const HbaLine *line = match->port.hba;

	if (line->auth_method == uaImplicitReject)
		return (Verdict){DEMAND_IMPOSSIBLE, "no pg_hba.conf entry matches the connection"};
	if (line->auth_method == uaReject)
		return (Verdict){DEMAND_IMPOSSIBLE, "pg_hba.conf rejects the connection"};
	if (line->clientcert != clientCertOff && !match->peer->has_certificate)
		return (Verdict){DEMAND_IMPOSSIBLE,
						 "pg_hba.conf requires a client certificate that ssl_ca_file vouches for"};
	if (line->clientcert == clientCertFull && !match->certificate_fits)
		return (Verdict){DEMAND_IMPOSSIBLE, "the client certificate is not for this role"};

	if (line->auth_method == uaCert || line->auth_method == uaTrust)
		return (Verdict){match->certificate_fits ? DEMAND_CERTIFICATE : DEMAND_NOTHING};
	if (line->auth_method == uaSCRAM)
		return (Verdict){DEMAND_SCRAM_PASSWORD};
	if (line->auth_method == uaMD5 || line->auth_method == uaPassword)
		return (Verdict){DEMAND_PASSWORD};
	return (Verdict){DEMAND_IMPOSSIBLE,
					 psprintf("pg_hba.conf asks for method \"%s\", which Kafka clients cannot use",
							  hba_authname(line->auth_method))};
}

Verdict
hba_judge(const Peer *peer, const char *role)
{
	Match	match = {peer};
	Port   *port = &match.port;
	Verdict verdict;

	port->raddr = peer->address;
	port->ssl_in_use = peer->tls;
	port->user_name = unconstify(char *, role);
	port->database_name = get_database_name(MyDatabaseId);
	port->remote_hostname = unconstify(char *, peer->host_name);

	/*
	 * The matcher looks the host's name up when it meets a line with one.  With an
	 * address of no length, which nothing else reads, that fails at once and
	 * leaves a mark.
	 */
	if (peer->host_name == NULL)
		port->raddr.salen = 0;
	else
		port->remote_hostname_resolv = peer->host_name[0] != '\0' ? 1 : -1;
	call_without_encoding(find_line, &match);
	if (peer->host_name == NULL && port->remote_hostname_resolv != 0)
		return (Verdict){DEMAND_HOST_NAME};

	verdict = judge_line(&match);
	verdict.line = port->hba->linenumber;
	return verdict;
}
