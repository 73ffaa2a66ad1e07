/*
 * credentials.h
 *	  DescribeUserScramCredentials: which roles can log in with SCRAM.
 */
#ifndef TOPICS_KAFKA_CREDENTIALS_H
#define TOPICS_KAFKA_CREDENTIALS_H

#include "kafka/process/request.h"

extern Outcome handle_describe_credentials(Request *request);

#endif
