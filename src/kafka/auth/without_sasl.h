/*
 * without_sasl.h
 *	  Logging in a client that goes straight to its requests.
 */
#ifndef TOPICS_KAFKA_WITHOUT_SASL_H
#define TOPICS_KAFKA_WITHOUT_SASL_H

#include "kafka/server/connection.h"

/* Returns false if it has closed the connection, or has made it wait and try again. */
extern bool login_without_sasl(Connection *connection);

/*
 * A client without SASL may say nothing after ApiVersions until it has work.
 * This logs it in, or refuses it, once authentication_timeout is up.  Returns
 * when to call it again.
 */
extern Millis admit_silent_clients(void);

#endif
