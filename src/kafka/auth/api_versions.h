/*
 * api_versions.h
 *	  ApiVersions.
 */
#ifndef TOPICS_KAFKA_API_VERSIONS_H
#define TOPICS_KAFKA_API_VERSIONS_H

#include "kafka/process/request.h"

extern Outcome handle_api_versions(Request *request);

#endif
