/*
 * identity.h
 *	  What clients know this cluster and its one broker by.
 */
#ifndef TOPICS_KAFKA_IDENTITY_H
#define TOPICS_KAFKA_IDENTITY_H

#include "access/xlog.h"

#define NODE_ID 1

/* A standby has its primary's. */
static inline const char *
cluster_id(void)
{
	return psprintf(UINT64_FORMAT, GetSystemIdentifier());
}

#endif
