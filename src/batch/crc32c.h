/*
 * crc32c.h
 *	  CRC-32C of long inputs.
 */
#ifndef TOPICS_CRC32C_H
#define TOPICS_CRC32C_H

#include "port/pg_crc32c.h"

#include "util/bytes.h"

/* Gives what COMP_CRC32C does. */
extern pg_crc32c crc32c_add(pg_crc32c crc, Bytes bytes);

#endif
