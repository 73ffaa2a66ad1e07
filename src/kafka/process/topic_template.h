/*
 * topic_template.h
 *	  pg_topics.kafka_auto_create_config: what the topics that Kafka clients make start with.
 */
#ifndef TOPICS_KAFKA_TOPIC_TEMPLATE_H
#define TOPICS_KAFKA_TOPIC_TEMPLATE_H

#include "utils/jsonb.h"

typedef struct TopicTemplate
{
	const char *key_type;
	const char *value_type;
	Jsonb	   *config; /* as it would be stored */
} TopicTemplate;

extern TopicTemplate topic_template(void);

extern void topic_template_define_setting(void);

#endif
