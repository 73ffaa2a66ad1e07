/*
 * request.c
 *	  Which process handles each API, and with what.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "kafka/request.h"

#define MAX_CLIENT_ID_BYTES		 200
#define IN_ADMIN_WORKER(handler) .in_worker = (handler), .pool = POOL_ADMIN

const Route routes[API_KEY_LIMIT] = {
	[API_ApiVersions] = {handle_api_versions, .no_transaction = true, .before_login = true,
						 .short_reply = true},
	[API_SaslHandshake] = {handle_sasl_handshake, .no_transaction = true, .before_login = true,
						   .short_reply = true},
	[API_SaslAuthenticate] = {handle_sasl_authenticate, .before_login = true,
							  .in_worker = verify_plain_password, .pool = POOL_LOGIN,
							  .short_reply = true},

	[API_Metadata] = {handle_metadata, IN_ADMIN_WORKER(create_missing_topics)},
	[API_FindCoordinator] = {handle_find_coordinator, .no_transaction = true},
	[API_InitProducerId] = {handle_init_producer_id, .no_transaction = true, .short_reply = true},
	[API_Produce] = {.in_worker = handle_produce,
					 .pool = POOL_PRODUCE,
					 .refuse = refuse_produce,
					 .short_reply = true},
	[API_Fetch] = {handle_fetch, .no_transaction = true},
	[API_ListOffsets] = {handle_list_offsets},
	[API_OffsetForLeaderEpoch] = {handle_offset_for_leader_epoch},

	[API_JoinGroup] = {handle_join_group, .in_worker = admit_to_group, .pool = POOL_GROUP,
					   .refuse = refuse_join_group},
	[API_SyncGroup] = {handle_sync_group},
	[API_Heartbeat] = {handle_heartbeat, .short_reply = true},
	[API_LeaveGroup] = {handle_leave_group, .short_reply = true},
	[API_OffsetCommit] = {check_offset_commit, .in_worker = handle_offset_commit,
						  .pool = POOL_GROUP, .refuse = refuse_offset_commit, .short_reply = true},
	[API_OffsetFetch] = {handle_offset_fetch},
	[API_OffsetDelete] = {await_member_lists, .in_worker = handle_offset_delete,
						  .pool = POOL_GROUP},
	[API_ListGroups] = {handle_list_groups},
	[API_DescribeGroups] = {handle_describe_groups},
	[API_DeleteGroups] = {await_member_lists, IN_ADMIN_WORKER(handle_delete_groups)},

	[API_CreateTopics] = {IN_ADMIN_WORKER(handle_create_topics)},
	[API_CreatePartitions] = {IN_ADMIN_WORKER(handle_create_partitions)},
	[API_DeleteTopics] = {IN_ADMIN_WORKER(handle_delete_topics)},
	[API_DeleteRecords] = {IN_ADMIN_WORKER(handle_delete_records)},
	[API_DescribeConfigs] = {handle_describe_configs},
	[API_AlterConfigs] = {IN_ADMIN_WORKER(handle_alter_configs)},
	[API_IncrementalAlterConfigs] = {IN_ADMIN_WORKER(handle_incremental_alter_configs)},
};

const char *
request_parse(Request *request, Bytes frame, bool bare_token)
{
	const char *problem = NULL;

	if (bare_token)
	{
		SaslAuthenticateRequest *body = palloc(sizeof(SaslAuthenticateRequest));

		body->token = frame;
		request->body = body;
		request->header = (RequestHeader){API_SaslAuthenticate, BARE_TOKEN_VERSION};
	}
	else
		problem = protocol_read_request(frame, &request->header, &request->body);
	if (problem == NULL)
		request->response = palloc0(kafka_apis[request->header.key].response_size);
	return problem;
}

bool
request_must_pause(const Request *request)
{
	CHECK_FOR_INTERRUPTS();
	return request->pause_at != 0 && clock_now() >= request->pause_at;
}

bool
request_next_part(Request *request, int count)
{
	return ++request->part < count && !request_must_pause(request);
}

Outcome
request_in_steps(Request *request, int count, ItemHandler handle)
{
	if (!request->resumed)
		request->item = 0;
	while (request->item < count)
	{
		Outcome outcome = handle(request, request->item);

		if (outcome != OUTCOME_REPLY)
			return outcome;
		request->part = 0;
		if (++request->item < count && request_must_pause(request))
			return OUTCOME_PAUSE;
	}
	return OUTCOME_REPLY;
}

const char *
request_client_id(const Request *request)
{
	Bytes id = request->header.client_id;

	if (id.len <= 0 || !bytes_are_utf8(id))
		return "";
	return pnstrdup(id.data, pg_encoding_mbcliplen(PG_UTF8, id.data, id.len, MAX_CLIENT_ID_BYTES));
}

void
request_write_response(const Request *request, Outcome outcome, StringInfo out)
{
	if (request->header.version != BARE_TOKEN_VERSION)
	{
		if (outcome == OUTCOME_REPLY || outcome == OUTCOME_LAST_REPLY)
			protocol_write_response(out, &request->header, request->response);
	}
	else if (outcome == OUTCOME_REPLY)
	{
		Bytes token = ((SaslAuthenticateResponse *) request->response)->token;
		int	  start = wire_begin_frame(out);

		if (token.len > 0)
			appendBinaryStringInfo(out, token.data, token.len);
		wire_end_frame(out, start);
	}
}
