/*
 * cluster_routes.h
 *	  Which node handles a request, when there are several.
 */
#ifndef TOPICS_KAFKA_CLUSTER_ROUTES_H
#define TOPICS_KAFKA_CLUSTER_ROUTES_H

#include "kafka/process/job.h"

/*
 * In the listener, before the request's handler.  Returns true, and the outcome,
 * if that is not to run.  Sets request->relayed if a worker needs other nodes for it.
 */
extern bool route_in_cluster(Request *request, Outcome *outcome);

/* Which workers take such a request, and what they do with it. */
extern Pool	   relay_pool(ApiKey key);
extern Outcome relay_request(Request *request);

#endif
