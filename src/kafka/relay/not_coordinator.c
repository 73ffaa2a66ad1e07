/*
 * not_coordinator.c
 *	  What a broker other than the controller answers about groups and transactions.
 */
#include "postgres.h"

#include "kafka/coordinator/offset_commit.h"
#include "kafka/coordinator/offset_fetch.h"
#include "kafka/records/topic_access.h"
#include "kafka/relay/not_coordinator.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of types' names. */
#define REFUSE(api, ...) \
	(*(api##Response *) request->response = \
		 (api##Response){.error = KAFKA_NOT_COORDINATOR, __VA_ARGS__})

#define REFUSE_EACH_GROUP(api, type, ...) \
	do \
	{ \
		const api##Request *body = request->body; \
		api##Response	   *response = request->response; \
		wire_allocate(response->groups, body->groups.count); \
		for (int i = 0; i < body->groups.count; i++) \
			response->groups.items[i] = (type){ \
				.name = body->groups.items[i].value, .error = KAFKA_NOT_COORDINATOR, __VA_ARGS__}; \
	} while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

bool
answer_not_coordinator(Request *request)
{
	switch (request->header.key)
	{
		case API_JoinGroup:
			REFUSE(JoinGroup, .generation = -1);
			return true;
		case API_SyncGroup:
			REFUSE(SyncGroup);
			return true;
		case API_Heartbeat:
			REFUSE(Heartbeat);
			return true;
		case API_LeaveGroup:
			REFUSE(LeaveGroup);
			return true;
		case API_ConsumerGroupHeartbeat:
			REFUSE(ConsumerGroupHeartbeat);
			return true;
		case API_OffsetDelete:
			REFUSE(OffsetDelete);
			return true;
		case API_OffsetCommit:
			answer_offset_commit(request, KAFKA_NOT_COORDINATOR);
			return true;
		case API_OffsetFetch:
			refuse_offset_fetch(request, KAFKA_NOT_COORDINATOR);
			return true;
		case API_DescribeGroups:
			REFUSE_EACH_GROUP(DescribeGroups, DescribedGroup, .operations = OPERATIONS_OMITTED);
			return true;
		case API_ConsumerGroupDescribe:
			REFUSE_EACH_GROUP(ConsumerGroupDescribe, DescribedConsumerGroup,
							  .operations = OPERATIONS_OMITTED);
			return true;
		case API_DeleteGroups:
			REFUSE_EACH_GROUP(DeleteGroups, DeletedGroup);
			return true;
		case API_ListGroups:
			/* Clients ask every broker, and add up the lists. */
			return true;
		case API_InitProducerId:
			if (((InitProducerIdRequest *) request->body)->transactional_id == NULL)
				return false;
			REFUSE(InitProducerId, .producer_id = -1, .producer_epoch = -1);
			return true;
		default:
			return false;
	}
}
