/*
 * accept.h
 *	  The listening sockets.
 */
#ifndef TOPICS_KAFKA_ACCEPT_H
#define TOPICS_KAFKA_ACCEPT_H

#include "kafka/process/clock.h"

/*
 * PostgreSQL may use all of this process's usual descriptors for files, so this
 * raises the limit by one for each connection.  If it cannot, it lowers
 * kafka_settings.max_connections.
 */
extern void reserve_descriptors(void);

/* Binds pg_topics.kafka_listen, or raises an error. */
extern void accept_start(void);

/* Ends the pause that follows a failed accept(), if it is time.  Returns when to call again. */
extern Millis accept_resume(void);

#endif
