/*
 * routes.c
 *	  Which process handles each API, and with which function.
 */
#include "postgres.h"

#include "kafka/auth/api_versions.h"
#include "kafka/auth/login.h"
#include "kafka/cluster/acls.h"
#include "kafka/cluster/credentials.h"
#include "kafka/cluster/describe_cluster.h"
#include "kafka/cluster/describe_configs.h"
#include "kafka/cluster/log_dirs.h"
#include "kafka/cluster/topic_partitions.h"
#include "kafka/coordinator/admin_groups.h"
#include "kafka/coordinator/consumer_heartbeat.h"
#include "kafka/coordinator/describe_groups.h"
#include "kafka/coordinator/find_coordinator.h"
#include "kafka/coordinator/group_lease.h"
#include "kafka/coordinator/membership.h"
#include "kafka/coordinator/offset_commit.h"
#include "kafka/coordinator/offset_fetch.h"
#include "kafka/records/fetch.h"
#include "kafka/records/list_offsets.h"
#include "kafka/records/produce.h"
#include "kafka/routes.h"
#include "kafka/topics/admin_topics.h"
#include "kafka/topics/alter_configs.h"
#include "kafka/topics/metadata.h"
#include "kafka/transactions/add_to_transaction.h"
#include "kafka/transactions/describe_transactions.h"
#include "kafka/transactions/end_transaction.h"
#include "kafka/transactions/init_producer.h"
#include "kafka/transactions/transaction_offsets.h"

#define IN_WRITER(handler, refuser) \
	.in_worker = (handler), .pool = POOL_PRODUCE, .refuse = (refuser), .short_reply = true
#define IN_ADMIN_WORKER(handler) .in_worker = (handler), .pool = POOL_ADMIN

const Route routes[API_KEY_LIMIT] = {
	[API_ApiVersions] = {handle_api_versions, .no_transaction = true, .before_login = true,
						 .short_reply = true},
	[API_SaslHandshake] = {handle_sasl_handshake, .no_transaction = true, .before_login = true,
						   .short_reply = true},
	[API_SaslAuthenticate] = {handle_sasl_authenticate, .before_login = true,
							  .in_worker = verify_plain_password, .pool = POOL_LOGIN,
							  .short_reply = true},

	[API_Metadata] = {handle_metadata, .repeatable = true, IN_ADMIN_WORKER(create_missing_topics)},
	[API_FindCoordinator] = {handle_find_coordinator, .repeatable = true},
	[API_Produce] = {.in_worker = handle_produce,
					 .pool = POOL_PRODUCE,
					 .refuse = refuse_produce,
					 .short_reply = true},
	[API_Fetch] = {handle_fetch, .repeatable = true, .no_transaction = true},
	[API_ListOffsets] = {handle_list_offsets, .repeatable = true},
	[API_OffsetForLeaderEpoch] = {handle_offset_for_leader_epoch, .repeatable = true},

	[API_InitProducerId] = {handle_init_producer_id, .no_transaction = true,
							IN_WRITER(handle_init_transactional_id, refuse_init_producer_id)},
	[API_AddPartitionsToTxn] = {IN_WRITER(handle_add_partitions, refuse_add_partitions)},
	[API_AddOffsetsToTxn] = {IN_WRITER(handle_add_offsets, refuse_add_offsets)},
	[API_TxnOffsetCommit] = {check_transaction_offsets,
							 IN_WRITER(handle_transaction_offsets, refuse_transaction_offsets)},
	[API_EndTxn] = {IN_WRITER(handle_end_transaction, refuse_end_transaction)},
	[API_ListTransactions] = {IN_ADMIN_WORKER(handle_list_transactions)},
	[API_DescribeTransactions] = {IN_ADMIN_WORKER(handle_describe_transactions)},
	[API_DescribeProducers] = {IN_ADMIN_WORKER(handle_describe_producers)},

	[API_JoinGroup] = {handle_join_group, .in_worker = admit_to_group, .pool = POOL_GROUP,
					   .refuse = refuse_join_group},
	[API_SyncGroup] = {handle_sync_group},
	[API_Heartbeat] = {handle_heartbeat, .short_reply = true},
	[API_LeaveGroup] = {handle_leave_group, .short_reply = true},
	[API_ConsumerGroupHeartbeat] = {handle_consumer_group_heartbeat, .in_worker = admit_to_group,
									.pool = POOL_GROUP, .refuse = refuse_join_group},
	[API_OffsetCommit] = {check_offset_commit, .in_worker = handle_offset_commit,
						  .pool = POOL_GROUP, .refuse = refuse_offset_commit, .short_reply = true},
	[API_OffsetFetch] = {handle_offset_fetch, .repeatable = true},
	[API_OffsetDelete] = {await_member_lists, .in_worker = handle_offset_delete,
						  .pool = POOL_GROUP},
	[API_ListGroups] = {handle_list_groups, .repeatable = true},
	[API_DescribeGroups] = {handle_describe_groups, .repeatable = true},
	[API_ConsumerGroupDescribe] = {handle_consumer_group_describe, .repeatable = true},
	[API_DeleteGroups] = {await_member_lists, IN_ADMIN_WORKER(handle_delete_groups)},

	[API_CreateTopics] = {IN_ADMIN_WORKER(handle_create_topics)},
	[API_CreatePartitions] = {IN_ADMIN_WORKER(handle_create_partitions)},
	[API_DeleteTopics] = {IN_ADMIN_WORKER(handle_delete_topics)},
	[API_DeleteRecords] = {IN_ADMIN_WORKER(handle_delete_records)},
	[API_AlterConfigs] = {IN_ADMIN_WORKER(handle_alter_configs)},
	[API_IncrementalAlterConfigs] = {IN_ADMIN_WORKER(handle_incremental_alter_configs)},

	[API_DescribeConfigs] = {handle_describe_configs, .repeatable = true},
	[API_ListConfigResources] = {handle_list_config_resources, .repeatable = true},
	[API_DescribeCluster] = {handle_describe_cluster, .repeatable = true},
	[API_DescribeQuorum] = {handle_describe_quorum, .repeatable = true},
	[API_DescribeTopicPartitions] = {handle_describe_topic_partitions, .repeatable = true},
	[API_DescribeLogDirs] = {handle_describe_log_dirs, .repeatable = true},
	[API_DescribeAcls] = {handle_describe_acls, .repeatable = true},
	[API_DescribeUserScramCredentials] = {handle_describe_credentials, .repeatable = true},
	[API_DescribeDelegationToken] = {handle_describe_tokens, .repeatable = true},
	[API_DescribeClientQuotas] = {handle_describe_quotas, .repeatable = true},
	[API_ListPartitionReassignments] = {handle_list_reassignments, .repeatable = true},
};
