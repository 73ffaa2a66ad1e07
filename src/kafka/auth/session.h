/*
 * session.h
 *	  Whether a role may have a connection, at its login and for as long as it lasts.
 */
#ifndef TOPICS_KAFKA_SESSION_H
#define TOPICS_KAFKA_SESSION_H

#include "kafka/server/connection.h"

#define CERTIFICATE_METHOD "certificate"

/*
 * Call this in a transaction, once the client has proved who it is.  Logs the
 * connection in and returns NULL, or returns why it may not.
 */
extern const char *session_begin(Connection *connection, Client client, const char *method);

/*
 * Closes the connections that SQL has terminated or whose roles may no longer
 * log in, and gives the others their roles' present settings.  Returns when to
 * call it again.
 */
extern Millis sessions_review(void);

#endif
