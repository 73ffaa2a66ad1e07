/*
 * crc.h
 *	  CRC-32C of long input.
 */
#ifndef TOPICS_CRC_H
#define TOPICS_CRC_H

#include "port/pg_crc32c.h"

#include "util/bytes.h"

/* What COMP_CRC32C gives, about twice as fast. */
extern pg_crc32c crc_add(pg_crc32c crc, Bytes bytes);

#endif
