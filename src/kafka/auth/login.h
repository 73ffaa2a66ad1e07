/*
 * login.h
 *	  Logging in with SASL.
 */
#ifndef TOPICS_KAFKA_LOGIN_H
#define TOPICS_KAFKA_LOGIN_H

#include "kafka/server/connection.h"

extern Outcome handle_sasl_handshake(Request *request);
extern Outcome handle_sasl_authenticate(Request *request);

/* In the login worker: approves a PLAIN login, or refuses it. */
extern Outcome verify_plain_password(Request *request);

#endif
