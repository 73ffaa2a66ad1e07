/*
 * patchwork.c
 *	  A buffer with holes, which stand for bytes that lie elsewhere.
 */
#include "postgres.h"

#include "util/patchwork.h"

/* Fewer are copied.  So a range that is copied from another patchwork has no hole. */
#define MIN_BORROWED_BYTES 4096

typedef struct Patch
{
	int	  position;
	Bytes bytes;
} Patch;

static inline int
patch_end(const Patch *patch)
{
	return patch->position + patch->bytes.len;
}

static void
add_patch(Patchwork *work, int position, Bytes bytes)
{
	MemoryContext caller = MemoryContextSwitchTo(work->context);
	Patch		 *patch = palloc(sizeof(Patch));

	*patch = (Patch){position, bytes};
	work->patches = lappend(work->patches, patch);
	MemoryContextSwitchTo(caller);
}

void
patchwork_borrow(Patchwork *work, Bytes bytes)
{
	if (bytes.len < MIN_BORROWED_BYTES)
	{
		appendBinaryStringInfo(work->buffer, bytes.data, bytes.len);
		return;
	}
	enlargeStringInfo(work->buffer, bytes.len);
	add_patch(work, work->buffer->len, bytes);
	work->buffer->len += bytes.len;
}

void
patchwork_see_through(Patchwork *work, const Patchwork *lender)
{
	List	 *patches = work->patches;
	ListCell *cell;

	work->patches = NIL;
	foreach (cell, patches)
	{
		const Patch *patch = lfirst(cell);
		uintptr_t	 start = (uintptr_t) patch->bytes.data - (uintptr_t) lender->buffer->data;

		for (int done = 0; done < patch->bytes.len;)
		{
			Bytes piece = start < (uintptr_t) lender->buffer->len
							  ? patchwork_piece(lender, (int) start + done)
							  : patch->bytes;

			piece.len = Min(piece.len, patch->bytes.len - done);
			add_patch(work, patch->position + done, piece);
			done += piece.len;
		}
	}
}

void
patchwork_truncate(Patchwork *work, int length)
{
	while (work->patches != NIL && ((Patch *) llast(work->patches))->position >= length)
		work->patches = list_delete_last(work->patches);
	Assert(work->patches == NIL || patch_end(llast(work->patches)) <= length);
	work->buffer->len = length;
}

Bytes
patchwork_piece(const Patchwork *work, int position)
{
	int			 low = 0;
	const Patch *next;

	Assert(position < work->buffer->len);
	for (int high = list_length(work->patches); low < high;)
	{
		int middle = (low + high) / 2;

		if (patch_end(list_nth(work->patches, middle)) <= position)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == list_length(work->patches))
		return (Bytes){work->buffer->data + position, work->buffer->len - position};
	next = list_nth(work->patches, low);
	if (position < next->position)
		return (Bytes){work->buffer->data + position, next->position - position};
	return (Bytes){next->bytes.data + (position - next->position), patch_end(next) - position};
}

void
patchwork_fill(Patchwork *work, int position)
{
	ListCell *cell;

	foreach (cell, work->patches)
	{
		const Patch *patch = lfirst(cell);
		int			 from = Max(position, patch->position);

		if (from < patch_end(patch))
			memcpy(work->buffer->data + from, patch->bytes.data + (from - patch->position),
				   patch_end(patch) - from);
	}
	work->patches = NIL;
}
