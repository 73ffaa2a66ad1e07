/*
 * errcodes.h
 *	  SQLSTATEs of our own, for the errors that a client must handle.
 */
#ifndef TOPICS_ERRCODES_H
#define TOPICS_ERRCODES_H

#define ERRCODE_TOPICS_FENCED		   MAKE_SQLSTATE('T', 'P', '0', '0', '1')
#define ERRCODE_TOPICS_OUT_OF_RANGE	   MAKE_SQLSTATE('T', 'P', '0', '0', '2')
#define ERRCODE_TOPICS_OUT_OF_SEQUENCE MAKE_SQLSTATE('T', 'P', '0', '0', '3')
#define ERRCODE_TOPICS_LOG_CUT		   MAKE_SQLSTATE('T', 'P', '0', '0', '4')
#define ERRCODE_TOPICS_NOT_OWNER	   MAKE_SQLSTATE('T', 'P', '0', '0', '5')

#endif
