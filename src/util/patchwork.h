/*
 * patchwork.h
 *	  A buffer with holes, which stand for bytes that lie elsewhere.
 *
 * The buffer has its full length, so positions in it are the usual ones.  The
 * borrowed bytes must stay where they are until the holes have been filled.
 */
#ifndef TOPICS_PATCHWORK_H
#define TOPICS_PATCHWORK_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

#include "util/bytes.h"

typedef struct Patchwork
{
	StringInfo	  buffer;
	MemoryContext context; /* of the patches */
	List		 *patches; /* in order of position */
} Patchwork;

static inline Patchwork
patchwork_on(StringInfo buffer)
{
	return (Patchwork){buffer, CurrentMemoryContext, NIL};
}

/* Appends a hole for the bytes, or a copy if they are few. */
extern void patchwork_borrow(Patchwork *work, Bytes bytes);

/* Where "work" has borrowed from the buffer of "lender", it borrows what that stands for. */
extern void patchwork_see_through(Patchwork *work, const Patchwork *lender);

/* The length must not fall within a hole. */
extern void patchwork_truncate(Patchwork *work, int length);

/* The bytes that lie together from that position on, which is below the buffer's length. */
extern Bytes patchwork_piece(const Patchwork *work, int position);

/* Makes it an ordinary buffer from that position on. */
extern void patchwork_fill(Patchwork *work, int position);

#endif
