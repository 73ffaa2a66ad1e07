/*
 * jsonb_text.h
 *	  Writing a jsonb value as text.
 */
#ifndef TOPICS_JSONB_TEXT_H
#define TOPICS_JSONB_TEXT_H

#include "utils/jsonb.h"

/* Appends the same text as JsonbToCString. */
extern void append_jsonb(StringInfo out, Jsonb *jsonb);

#endif
