/*
 * offset_store.c
 *	  Kafka's committed offsets, kept in the positions that SQL groups use.
 *
 * A position has one piece of text for a Kafka client.  That is the commit's
 * metadata, unless the commit has a leader epoch or bytes that text cannot hold.
 * Then it is NOTE_MARK, the epoch, the offset, the server's system identifier and
 * the metadata in base64, with spaces between.
 *
 * The epoch is true only of that offset on that server.  A client that was given
 * it after an SQL consumer or a restore would believe that the log was truncated.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/base64.h"
#include "miscadmin.h"

#include "group/member_store.h"
#include "group/partition_positions.h"
#include "kafka/coordinator/offset_store.h"
#include "kafka/process/client.h"
#include "kafka/process/encoding.h"
#include "kafka/process/lock_quota.h"
#include "kafka/records/topic_access.h"

#define MAX_METADATA_BYTES 4096
#define NOTE_MARK		   '\001'

static char *
write_note(const CommitPartition *commit)
{
	Bytes metadata = commit->metadata.len > 0 ? commit->metadata : bytes_from_cstring("");
	char *text;
	int	  room = pg_b64_enc_len(metadata.len);

	if (commit->leader_epoch < 0 && metadata.len == 0)
		return NULL;
	if (commit->leader_epoch < 0 && metadata.data[0] != NOTE_MARK && bytes_are_utf8(metadata) &&
		(text = database_string(pnstrdup(metadata.data, metadata.len))) != NULL)
		return text;
	text = palloc0(room + 1);
	if (pg_b64_encode((const void *) metadata.data, metadata.len, text, room) < 0)
		elog(ERROR, "could not encode the metadata of an offset");
	return psprintf("%c%d " INT64_FORMAT " " UINT64_FORMAT " %s", NOTE_MARK, commit->leader_epoch,
					commit->offset, GetSystemIdentifier(), text);
}

/* Returns false if the text is plain metadata. */
static bool
read_note(char *text, CommittedPartition *out)
{
	int32  epoch;
	int64  offset;
	uint64 system;
	int	   length;
	void  *metadata;

	if (text[0] != NOTE_MARK)
		return false;
	epoch = (int32) strtol(text + 1, &text, 10);
	offset = strtoi64(text, &text, 10);
	system = strtou64(text, &text, 10);
	if (*text++ != ' ')
		return false;
	length = (int) strlen(text);
	metadata = palloc(length);
	if ((length = pg_b64_decode(text, length, metadata, length)) < 0)
		return false;
	out->metadata = (Bytes){metadata, length};
	if (offset == out->offset && system == GetSystemIdentifier())
		out->leader_epoch = Max(epoch, -1);
	return true;
}

KafkaError
open_group_to_commit(const char *topic_name, const char *name, bool create, StoredGroup *stored)
{
	KafkaError error = open_stored_group(topic_name, name, create, stored);

	if (error == KAFKA_OK && member_list_has_polling(stored->group))
		return KAFKA_UNKNOWN_MEMBER_ID;
	if (error == KAFKA_OK && stored->group->filter != NULL)
		return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	return error;
}

KafkaError
check_position(const Topic *topic, int partition)
{
	KafkaError error = check_partition(topic, partition, -1);

	return error == KAFKA_NOT_LEADER_OR_FOLLOWER ? COMMIT_ELSEWHERE : error;
}

KafkaError
check_offset(const Topic *topic, const CommitPartition *commit)
{
	if (!partition_exists(topic, commit->index))
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	return commit->metadata.len > MAX_METADATA_BYTES ? KAFKA_OFFSET_METADATA_TOO_LARGE : KAFKA_OK;
}

/* Idle consumers commit the same offsets every few seconds, and those need no new row. */
static bool
is_committed(PositionStore *positions, const CommitPartition *commit, const char *note)
{
	char *stored = NULL;

	return positions->group->lanes == 1 &&
		   positions_committed_offset(positions, commit->index, &stored) == commit->offset &&
		   strcmp(stored ? stored : "", note ? note : "") == 0;
}

/*
 * The controller forgets a group that has no position when its members have left.
 * So it keeps one, which nothing reads, for each partition that has one elsewhere.
 */
static KafkaError
note_offset_elsewhere(PositionStore *positions, const Topic *topic, const CommitPartition *commit)
{
	char *note;

	if (is_controller() &&
		(positions_committed_offset(positions, commit->index, &note) >= 0) !=
			(commit->offset >= 0) &&
		!positions_set_offset(positions, topic, commit->index, commit->offset >= 0 ? 0 : -1, NULL,
							  false))
		return KAFKA_BUSY;
	return COMMIT_ELSEWHERE;
}

KafkaError
store_offset(PositionStore *positions, const Topic *topic, const CommitPartition *commit)
{
	KafkaError error = check_offset(topic, commit);
	char	  *note;

	if (error != KAFKA_OK)
		return error;
	if (!layout_owns(&topic->layout, commit->index))
		return note_offset_elsewhere(positions, topic, commit);
	note = write_note(commit);
	if (is_committed(positions, commit, note))
	{
		await_earlier_commits();
		return KAFKA_OK;
	}
	lock_quota_charge(positions->group->lanes);
	return positions_set_offset(positions, topic, commit->index, Max(commit->offset, -1), note,
								false)
			   ? KAFKA_OK
			   : KAFKA_BUSY;
}

void
read_offset(PositionStore *positions, const Topic *topic, CommittedPartition *out)
{
	char *note = NULL;

	CHECK_FOR_INTERRUPTS();
	*out = (CommittedPartition){out->index, -1, -1};
	if (check_partition(topic, out->index, -1) == KAFKA_OK)
		out->offset = positions_committed_offset(positions, out->index, &note);
	if (note != NULL && !read_note(note, out))
		out->metadata = bytes_from_cstring(client_string(pstrdup(note)));
}
