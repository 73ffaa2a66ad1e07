/*
 * spill.c
 *	  The temporary file for a topic's buffered records.
 *
 * A BufFile would not do: after a failed write, as on a full disk, it cannot
 * be rolled back to a savepoint and used again.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "batch/records.h"
#include "write/spill.h"

#define IO_BYTES (128 * 1024)

/* In the file, this precedes each packed batch. */
typedef struct Frame
{
	int64 min_timestamp;
	int32 length;
	int16 partition;
	bool  strays;
	bool  full;
} Frame;

typedef struct Section
{
	int64 stream_end;
	int64 file_end;
} Section;

struct Spill
{
	File		   file;
	int64		   size;
	List		  *sections;
	StringInfoData unwritten; /* in the memory context of whoever adds batches */
};

Spill *
spill_create(void)
{
	Spill		 *spill = MemoryContextAllocZero(TopTransactionContext, sizeof(Spill));
	ResourceOwner owner = CurrentResourceOwner;

	/* The file must outlive this statement and any savepoint. */
	PrepareTempTablespaces();
	CurrentResourceOwner = TopTransactionResourceOwner;
	spill->file = OpenTemporaryFile(false);
	CurrentResourceOwner = owner;
	return spill;
}

void
spill_close(Spill *spill)
{
	FileClose(spill->file);
}

static void
write_out(Spill *spill)
{
	StringInfo data = &spill->unwritten;

	errno = 0;
	if (FileWrite(spill->file, data->data, data->len, spill->size, WAIT_EVENT_BUFFILE_WRITE) !=
		data->len)
	{
		if (errno == 0)
			errno = ENOSPC;
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not write produced records to a temporary file: %m"),
				 errhint("Free some disk space, or produce fewer records in one transaction.")));
	}
	spill->size += data->len;
	resetStringInfo(data);
}

void
spill_add_batch(const FinishedBatch *finished, void *context)
{
	Spill	  *spill = context;
	StringInfo data = &spill->unwritten;
	Frame	   frame = {finished->min_timestamp, 0, (int16) finished->partition, finished->strays,
						finished->full};
	int		   start = data->len;

	if (data->data == NULL)
		initStringInfo(data);
	appendStringInfoSpaces(data, sizeof(Frame));
	batch_pack(&finished->batch, data);
	frame.length = data->len - start - (int) sizeof(Frame);
	memcpy(data->data + start, &frame, sizeof(Frame));
	if (data->len >= IO_BYTES)
		write_out(spill);
}

void
spill_end_section(Spill *spill, int64 position)
{
	MemoryContext caller;
	Section		 *section;

	if (spill->unwritten.len > 0)
		write_out(spill);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	section = palloc(sizeof(Section));
	*section = (Section){position, spill->size};
	spill->sections = lappend(spill->sections, section);
	MemoryContextSwitchTo(caller);
}

void
spill_truncate(Spill *spill, int64 position)
{
	while (spill->sections != NIL && ((Section *) llast(spill->sections))->stream_end > position)
	{
		pfree(llast(spill->sections));
		spill->sections = list_delete_last(spill->sections);
	}
	Assert(position ==
		   (spill->sections != NIL ? ((Section *) llast(spill->sections))->stream_end : 0));
	spill->size = spill->sections != NIL ? ((Section *) llast(spill->sections))->file_end : 0;
	spill->unwritten = (StringInfoData){0};
}

static void
check_read(const char *problem)
{
	if (problem != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_IO_ERROR),
				 errmsg("could not read produced records from a temporary file: %s", problem),
				 errhint("Retry the transaction.")));
}

/* Reads on until the window has "needed" unread bytes. */
static void
fill_window(Spill *spill, StringInfo window, int64 *file_position, int needed)
{
	int have = window->len - window->cursor;
	int length = (int) Min(Max(needed, IO_BYTES), spill->size - *file_position);
	int got;

	if (have >= needed)
		return;
	check_read(have + length < needed ? "it is cut short" : NULL);
	memmove(window->data, window->data + window->cursor, have);
	window->len = have;
	window->cursor = 0;
	enlargeStringInfo(window, length);
	got =
		FileRead(spill->file, window->data + have, length, *file_position, WAIT_EVENT_BUFFILE_READ);
	check_read(got < 0 ? strerror(errno) : got < length ? "it is cut short" : NULL);
	window->len += length;
	*file_position += length;
}

static void
visit_records(const FinishedBatch *finished, StringInfo scratch, RecordVisitor visitor,
			  void *context)
{
	BufferedRecord buffered = {.partition = finished->partition, .stray = finished->strays};
	BatchDecoder   decoder;

	batch_decoder_open(&decoder, &finished->batch, 0, scratch);
	while (batch_decoder_next(&decoder, &buffered.record))
	{
		buffered.record.offset = -1;
		visitor(&buffered, context);
	}
	check_read(decoder.error);
}

void
spill_visit(Spill *spill, int64 position, RecordVisitor records, BatchVisitor batches,
			void *context)
{
	int64		   file_position = 0;
	StringInfoData window;
	StringInfoData scratch;
	ListCell	  *cell;

	foreach (cell, spill->sections)
	{
		if (((Section *) lfirst(cell))->stream_end <= position)
			file_position = ((Section *) lfirst(cell))->file_end;
	}
	initStringInfo(&window);
	initStringInfo(&scratch);
	while (window.cursor < window.len || file_position < spill->size)
	{
		Frame		  frame;
		FinishedBatch finished;

		CHECK_FOR_INTERRUPTS();
		fill_window(spill, &window, &file_position, sizeof(Frame));
		memcpy(&frame, window.data + window.cursor, sizeof(Frame));
		window.cursor += sizeof(Frame);
		fill_window(spill, &window, &file_position, frame.length);

		finished = (FinishedBatch){.partition = frame.partition,
								   .min_timestamp = frame.min_timestamp,
								   .strays = frame.strays,
								   .full = frame.full};
		check_read(
			batch_unpack((Bytes){window.data + window.cursor, frame.length}, &finished.batch));
		check_read(batch_check_crc(&finished.batch));
		window.cursor += frame.length;
		if (finished.full && batches != NULL)
			batches(&finished, context);
		else
			visit_records(&finished, &scratch, records, context);
	}
	pfree(window.data);
	pfree(scratch.data);
}
