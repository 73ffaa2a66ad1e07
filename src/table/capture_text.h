/*
 * capture_text.h
 *	  Turning any text that a table holds into a record's UTF-8.
 */
#ifndef TOPICS_CAPTURE_TEXT_H
#define TOPICS_CAPTURE_TEXT_H

#include "util/bytes.h"

/*
 * As bytes_from_string, but it cannot fail.  A byte that has no equivalent in
 * UTF-8 becomes \xNN, whose backslash is doubled if the text is JSON.
 */
extern Bytes captured_text_to_utf8(const char *string, int length, bool is_json);

#endif
