/*
 * hba.h
 *	  What pg_hba.conf and pg_ident.conf say of a Kafka client.
 */
#ifndef TOPICS_KAFKA_HBA_H
#define TOPICS_KAFKA_HBA_H

#include "libpq/pqcomm.h"

/* The other end of a connection. */
typedef struct Peer
{
	SockAddr	address;
	bool		tls;
	bool		has_certificate; /* which ssl_ca_file vouches for */
	const char *common_name;	 /* these two are empty if it has none */
	const char *subject;
	const char *host_name; /* NULL if it has not been looked up, and empty if there is none */
} Peer;

/* What a client must show to log in as a role. */
typedef enum Demand
{
	DEMAND_HOST_NAME, /* we cannot tell without it */
	DEMAND_IMPOSSIBLE,
	DEMAND_SCRAM_PASSWORD, /* one that is stored as a SCRAM secret */
	DEMAND_PASSWORD,
	DEMAND_CERTIFICATE, /* and the peer's is right for the role */
	DEMAND_NOTHING
} Demand;

typedef struct Verdict
{
	Demand		demand;
	const char *problem; /* for DEMAND_IMPOSSIBLE; in ASCII, and fit for the client */
	int			line;	 /* 0 if none matched */
} Verdict;

/* In the postmaster: has the processes that it starts keep its rules. */
extern void hba_init(void);

/* Reads the files again.  If one has an error, its old rules stay, as in the postmaster. */
extern void hba_reload(void);

/* Needs a transaction.  It never waits for a name server.  The role need not exist. */
extern Verdict hba_judge(const Peer *peer, const char *role);

#endif
