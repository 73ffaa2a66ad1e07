/*
 * peer.h
 *	  Who is at the other end of a connection, including what is slow to find out.
 */
#ifndef TOPICS_KAFKA_PEER_H
#define TOPICS_KAFKA_PEER_H

#include "kafka/auth/hba.h"
#include "kafka/server/connection.h"

/* Has the host's name only if that has been looked up. */
extern Peer peer_of(const Connection *connection);

/*
 * How many roles the peer's certificate can log in as, up to 2, and one of them.
 * Returns -1 if that has not been looked up.
 */
extern int peer_certified_roles(const Connection *connection, Oid *role);

/*
 * Asks the login worker for one of those two, unless it has been asked.  Returns
 * when to try the login again; the reply has the connection served sooner.
 */
extern Millis peer_look_up_host_name(Connection *connection);
extern Millis peer_look_up_roles(Connection *connection);

/* In the login worker: returns the reply to a JOB_LOOK_UP_PEER. */
extern Bytes peer_answer(Bytes job);

#endif
