/*
 * tier.h
 *	  Turns, in the listener and in the workers.
 *
 * With one queue, a small request would wait for a turn of every heavy client.
 * So clients queue by what their work has lately cost, and each of these tiers
 * gets its share of every round.  None can starve another.
 */
#ifndef TOPICS_KAFKA_TIER_H
#define TOPICS_KAFKA_TIER_H

#include "kafka/process/clock.h"

/* How long a request may go on before it pauses. */
#define TURN_MS 10

#define COST_UNKNOWN ((Micros) -1)

typedef enum Tier
{
	TIER_LIGHT,
	TIER_MEDIUM,
	TIER_UNKNOWN,
	TIER_HEAVY,
	TIER_COUNT
} Tier;

static inline Tier
tier_of(Micros cost)
{
	if (cost == COST_UNKNOWN)
		return TIER_UNKNOWN;
	return cost < 500 ? TIER_LIGHT : cost < 5000 ? TIER_MEDIUM : TIER_HEAVY;
}

#endif
