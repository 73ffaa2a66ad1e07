/*
 * list_offsets.h
 *	  ListOffsets and OffsetForLeaderEpoch.
 */
#ifndef TOPICS_KAFKA_LIST_OFFSETS_H
#define TOPICS_KAFKA_LIST_OFFSETS_H

#include "kafka/process/request.h"

extern Outcome handle_list_offsets(Request *request);
extern Outcome handle_offset_for_leader_epoch(Request *request);

#endif
