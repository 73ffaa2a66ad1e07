/*
 * re2_syntax.h
 *	  From RE2's regular expressions, which Kafka takes, to PostgreSQL's.
 */
#ifndef TOPICS_KAFKA_RE2_SYNTAX_H
#define TOPICS_KAFKA_RE2_SYNTAX_H

/*
 * The result matches the names of topics that the pattern matches as a whole, or
 * with any_text all such strings.  Both are UTF-8, and for topics the result is
 * ASCII.  Returns NULL, and sets *problem, if RE2 would refuse the pattern.
 */
extern char *translate_re2(const char *pattern, bool any_text, const char **problem);

#endif
