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
	uint8  attempt; /* stops rising at 255 */

	/*
	 * How many offsets just before this one hold nothing that the lane needs,
	 * such as other lanes' records.  An ack covers them too, so consecutive
	 * receipts leave no hole and the position moves without reading the log.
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
