/*
 * alter_configs.h
 *	  AlterConfigs and IncrementalAlterConfigs.
 */
#ifndef TOPICS_KAFKA_ALTER_CONFIGS_H
#define TOPICS_KAFKA_ALTER_CONFIGS_H

#include "utils/jsonb.h"

#include "kafka/process/request.h"

extern Outcome handle_alter_configs(Request *request);
extern Outcome handle_incremental_alter_configs(Request *request);

/*
 * For use within admin_attempt: the changes to our stored settings that Kafka's
 * come to.  Of two values for one setting, the later counts.  NULL resets one.
 */
extern Jsonb *changes_from_kafka(Jsonb *stored, int partitions, const ConfigValue *values,
								 int count);

#endif
