/*
 * lock_quota.h
 *	  How many locks one transaction takes for Kafka clients.
 *
 * The lock table is shared with every SQL session, and is small.  So a request
 * over thousands of topics pauses once its transaction has spent this quota.
 */
#ifndef TOPICS_KAFKA_LOCK_QUOTA_H
#define TOPICS_KAFKA_LOCK_QUOTA_H

extern void lock_quota_charge(int locks);

/* Charges for the topic's table and a segment, unless this transaction already has. */
extern void lock_quota_charge_topic(int32 topic_id);

extern bool lock_quota_is_spent(void);

#endif
