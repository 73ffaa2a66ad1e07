/*
 * routes.h
 *	  Which process handles each API, and with which function.
 */
#ifndef TOPICS_KAFKA_ROUTES_H
#define TOPICS_KAFKA_ROUTES_H

#include "kafka/process/job.h"

typedef Outcome (*Handler)(Request *request);

/* Gives every part of the request the same error, without touching the database. */
typedef Outcome (*Refuser)(Request *request, bool timed_out, const char *message);

typedef struct Route
{
	Handler in_listener;	/* NULL to forward at once */
	bool	no_transaction; /* otherwise in_listener runs in one, as the client */
	bool	before_login;
	bool	short_reply; /* about as long as the request at most, so it need not wait for memory */
	bool	repeatable;	 /* in_listener changes nothing, so its response can be thrown away */
	Handler in_worker;
	Pool	pool;
	Refuser refuse;
} Route;

extern const Route routes[API_KEY_LIMIT];

#endif
