/*
 * log_dirs.h
 *	  DescribeLogDirs: the topics' sizes on disk.
 */
#ifndef TOPICS_KAFKA_LOG_DIRS_H
#define TOPICS_KAFKA_LOG_DIRS_H

#include "kafka/process/request.h"

extern Outcome handle_describe_log_dirs(Request *request);

#endif
