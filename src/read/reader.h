/*
 * reader.h
 *	  The one reader: a partition's committed records, in offset order.
 *
 * It passes over aborted rows and stops at the first undecided one, so no
 * record can appear behind it.  It holds one segment's lock at a time.
 */
#ifndef TOPICS_READER_H
#define TOPICS_READER_H

#include "read/reader_state.h"

/* The caller keeps the snapshot active or registered, and the topic table locked. */
extern Reader *reader_open(const Topic *topic, Snapshot snapshot);
extern void	   reader_close(Reader *reader);

/* Erased records are left out of every batch, unless maintenance asks for them with this. */
extern void reader_show_erased(Reader *reader);

/* Between calls of reader_next: lets go of every page and lock, until they are needed again. */
extern void reader_pause(Reader *reader);

/* Starts on the offsets from <= offset < end.  Removed offsets are left out. */
extern void reader_seek(Reader *reader, int partition, int64 from, int64 end);

/*
 * The same from an offset that some reader has reached before, such as a
 * group's position.  This saves checking that no undecided row lies below it.
 */
extern void reader_resume(Reader *reader, int partition, int64 from, int64 end);

/* The same to the end of the log, and cheap if that offset is ahead in the current batch. */
extern void reader_jump(Reader *reader, int partition, int64 from);

/* The record's bytes are valid until the next call. */
extern bool reader_next(Reader *reader, Record *record);

/*
 * Reads the range by whole batches instead.  The first and last may reach
 * outside it.  The checksum has been verified, unless only the header was wanted.
 * reader_decode_batch makes reader->decoder ready for the current batch.
 */
extern bool reader_next_batch(Reader *reader, bool header_only);
extern void reader_decode_batch(Reader *reader);

/* Loads the records after a header.  A large batch's are put in "room", if that is given. */
extern void reader_load_records(Reader *reader, char *room);

/*
 * Reads the range backward by whole batches, which lowers reader->end.  The
 * range must end at or below the high watermark.
 */
extern bool reader_previous_batch(Reader *reader);

/*
 * Starts on the current batch's records from an offset on.  If offsets_only is
 * set and the header tells which offsets the batch has, nothing is decoded.
 */
extern void reader_begin_batch(Reader *reader, int64 from);

/* The next of those, whatever the range.  Its bytes are valid until the next batch. */
static inline bool
reader_next_in_batch(Reader *reader, Record *record)
{
	if (reader->counting)
	{
		*record = (Record){reader->next_counted++, -1, NULL_BYTES, NULL_BYTES, NULL_BYTES};
		return record->offset <= reader->scan.row.last_offset;
	}
	if (likely(batch_decoder_next(&reader->decoder, record)))
		return true;
	if (reader->decoder.error != NULL)
		reader_corrupt(reader, reader->decoder.error);
	return false;
}

#endif
