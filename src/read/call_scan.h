/*
 * call_scan.h
 *	  A plan node for read, consume and poll in FROM.
 */
#ifndef TOPICS_CALL_SCAN_H
#define TOPICS_CALL_SCAN_H

extern void call_scan_init(void);

#endif
