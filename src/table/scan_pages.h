/*
 * scan_pages.h
 *	  What a node asks a partition's owner for, and the pages of records that it gets.
 */
#ifndef TOPICS_SCAN_PAGES_H
#define TOPICS_SCAN_PAGES_H

#include "table/selection.h"

/* A page's first byte.  scan_pages.sql knows the first of these. */
#define PAGE_MORE	   'm'
#define PAGE_LAST	   'l'
#define PAGE_NOT_OWNER 'n'

extern Bytes page_request(const Selection *selection, int partition, bool descending, int columns);

/* The records that follow that byte.  Columns that are left out come back null or 0. */
extern void page_add_record(StringInfo page, const Record *record, int columns);
extern void page_take_record(Bytes *page, Record *record);

#endif
