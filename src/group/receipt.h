/*
 * receipt.h
 *	  The token that comes with a delivery, and that ack and nack take back.
 */
#ifndef TOPICS_RECEIPT_H
#define TOPICS_RECEIPT_H

#define RECEIPT_LENGTH 40

typedef struct Receipt
{
	int64  offset;
	int32  group_id;
	int32  member_id;
	int32  lease;
	uint16 partition;
	uint8  lane;
	uint8  attempt; /* saturates */

	/*
	 * So many offsets before it were not for this delivery.  Receipts thus
	 * adjoin, and the position can move without reading the records again.
	 */
	uint16 gap;
	uint32 seal; /* set by receipt_parse */
} Receipt;

/* Writes RECEIPT_LENGTH characters, with no terminator. */
extern void receipt_format(const Receipt *receipt, int64 secret, char *out);

/* Checks only the form; the group that it names has the secret for the seal. */
extern bool receipt_parse(const char *string, size_t length, Receipt *receipt);
extern bool receipt_is_genuine(const Receipt *receipt, int64 secret);

#endif
