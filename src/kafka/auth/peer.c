/*
 * peer.c
 *	  Who is at the other end of a connection, including what is slow to find out.
 *
 * A name server may take seconds to answer, and finding a certificate's role
 * means trying every role.  So the login worker does both.
 */
#include "postgres.h"

#include <netdb.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_authid.h"
#include "common/ip.h"
#include "miscadmin.h"

#include "kafka/auth/peer.h"
#include "kafka/server/pool.h"

#define REPLY_PATIENCE_MS 1000

typedef struct Findings
{
	bool has_host_name;
	bool has_roles;
	char host_name[NI_MAXHOST];
	int	 nroles;
	Oid	 role;
} Findings;

/* Followed by the peer's common name and subject, each with its zero byte. */
typedef struct Question
{
	Peer	 peer; /* its pointers mean nothing */
	Findings known;
	bool	 wants_roles; /* otherwise the host's name */
} Question;

static const Findings *
findings_of(const Connection *connection)
{
	static const Findings none;

	return connection->lookup.len > 0 ? (const Findings *) connection->lookup.data : &none;
}

Peer
peer_of(const Connection *connection)
{
	const Findings *findings = findings_of(connection);
	Peer			peer = {connection->address, connection->tls != NULL, false, "", ""};

	peer.has_certificate =
		peer.tls && tls_peer_names(connection->tls, &peer.common_name, &peer.subject);
	peer.host_name = findings->has_host_name ? findings->host_name : NULL;
	return peer;
}

int
peer_certified_roles(const Connection *connection, Oid *role)
{
	const Findings *findings = findings_of(connection);

	*role = findings->role;
	return findings->has_roles ? findings->nroles : -1;
}

static Millis
ask(Connection *connection, bool wants_roles)
{
	Millis		   now = clock_now();
	JobHeader	   job = {.kind = JOB_LOOK_UP_PEER, .sender = connection->id, .received_at = now};
	Question	   question = {peer_of(connection), *findings_of(connection), wants_roles};
	StringInfoData content;
	Worker		  *worker;

	if (!connection->lookup_sent && (worker = pool_choose(POOL_LOGIN)) != NULL)
	{
		initStringInfo(&content);
		appendBinaryStringInfo(&content, (const char *) &question, sizeof(question));
		appendStringInfo(&content, "%s%c%s", question.peer.common_name, '\0',
						 question.peer.subject);
		connection->lookup_sent = pool_send(worker, &job, (Bytes){content.data, content.len + 1});
		pfree(content.data);
	}
	if (connection->lookup_sent)
		return now + REPLY_PATIENCE_MS;
	return now + Min(1 + (now - connection->opened_at) / 4, WORKER_RETRY_MS);
}

Millis
peer_look_up_host_name(Connection *connection)
{
	return ask(connection, false);
}

Millis
peer_look_up_roles(Connection *connection)
{
	return ask(connection, true);
}

/* Leaves out an IPv6 address's zone, which a name server does not give. */
static void
print_address(const void *address, socklen_t size, char *text)
{
	if (getnameinfo(address, size, text, NI_MAXHOST, NULL, 0, NI_NUMERICHOST) != 0)
		text[0] = '\0';
	text[strcspn(text, "%")] = '\0';
}

/* As in PostgreSQL, the address's name counts only if it leads back to that address. */
static void
find_host_name(Peer *peer, Findings *findings)
{
	const struct sockaddr *address = (const struct sockaddr *) &peer->address.addr;
	struct addrinfo		  *found;
	char				   wanted[NI_MAXHOST];
	char				   text[NI_MAXHOST];
	bool				   confirmed = false;

	print_address(address, peer->address.salen, wanted);
	if (getnameinfo(address, peer->address.salen, findings->host_name, NI_MAXHOST, NULL, 0,
					NI_NAMEREQD) == 0 &&
		getaddrinfo(findings->host_name, NULL, NULL, &found) == 0)
	{
		for (const struct addrinfo *each = found; each != NULL && !confirmed; each = each->ai_next)
		{
			print_address(each->ai_addr, each->ai_addrlen, text);
			confirmed = text[0] != '\0' && strcmp(text, wanted) == 0;
		}
		freeaddrinfo(found);
	}
	if (!confirmed)
		findings->host_name[0] = '\0';
	findings->has_host_name = true;
	peer->host_name = findings->host_name;
}

/* Returns false if it needs the host's name, which is not looked up in a transaction. */
static bool
find_roles(void *argument)
{
	Question   *question = argument;
	Findings   *findings = &question->known;
	Relation	table = table_open(AuthIdRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, NULL, 0, NULL);
	Demand		demand = DEMAND_NOTHING;
	HeapTuple	tuple;

	findings->nroles = 0;
	while (demand != DEMAND_HOST_NAME && findings->nroles < 2 &&
		   (tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_authid role = (Form_pg_authid) GETSTRUCT(tuple);

		CHECK_FOR_INTERRUPTS();
		if (!role->rolcanlogin)
			continue;
		demand = hba_judge(&question->peer, NameStr(role->rolname)).demand;
		if (demand == DEMAND_CERTIFICATE)
		{
			findings->nroles++;
			findings->role = role->oid;
		}
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return findings->has_roles = demand != DEMAND_HOST_NAME;
}

Bytes
peer_answer(Bytes job)
{
	Question *question = memcpy(palloc(job.len), job.data, job.len);
	Findings *findings = &question->known;
	Peer	 *peer = &question->peer;

	peer->common_name = (const char *) (question + 1);
	peer->subject = peer->common_name + strlen(peer->common_name) + 1;
	peer->host_name = findings->has_host_name ? findings->host_name : NULL;
	if (!question->wants_roles)
		find_host_name(peer, findings);
	while (question->wants_roles && !findings->has_roles)
	{
		ErrorData *error = try_transaction(find_roles, question);

		if (error != NULL)
		{
			/* The search is not complete, so its findings do not count. */
			log_error(error);
			findings->nroles = 0;
			findings->has_roles = true;
		}
		else if (!findings->has_roles)
			find_host_name(peer, findings);
	}
	return (Bytes){(const char *) findings, sizeof(Findings)};
}
