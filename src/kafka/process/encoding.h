/*
 * encoding.h
 *	  Strings between Kafka's UTF-8 and the database's encoding.
 */
#ifndef TOPICS_KAFKA_ENCODING_H
#define TOPICS_KAFKA_ENCODING_H

/* Both may read the catalog, so they need a transaction. */

/* Returns NULL if the database's encoding cannot hold the string. */
extern char		  *database_string(const char *utf8);
extern const char *client_string(const char *string);

#endif
