/*
 * fetch_history.h
 *	  What a connection's earlier Fetches say about how to answer the next.
 */
#ifndef TOPICS_KAFKA_FETCH_HISTORY_H
#define TOPICS_KAFKA_FETCH_HISTORY_H

#include "kafka/server/connection.h"

/* The most bytes of records for this request's response. */
extern int history_response_limit(FetchHistory *history, const Request *request);

/* Finds the left-out partition's place in the request, or gives 0 and 0, and forgets it. */
extern void history_take_left_out(FetchHistory *history, const FetchRequest *body, int *topic,
								  int *partition);
extern void history_note_left_out(FetchHistory *history, const FetchTopic *topic, int partition);

#endif
