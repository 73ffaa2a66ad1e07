/*
 * fetch_session.h
 *	  Fetch sessions, in which requests and responses hold only what has changed.
 */
#ifndef TOPICS_KAFKA_FETCH_SESSION_H
#define TOPICS_KAFKA_FETCH_SESSION_H

#include "kafka/server/connection.h"

/*
 * Call these for each attempt at a Fetch.
 *
 * fetch_session_begin makes the request name all that must be read.  It gives
 * the connection's awaited_topics an element for each of those topics, followed
 * by the session's idle ones.
 *
 * fetch_session_note follows the reading, and fetch_session_answer follows that
 * if the response is to be sent.
 */
extern KafkaError fetch_session_begin(Request *request);
extern void		  fetch_session_note(Request *request);
extern void		  fetch_session_answer(Request *request);

#endif
