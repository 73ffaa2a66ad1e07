/*
 * sandbox.h
 *	  Running one role's code in a session that other roles use before and after.
 */
#ifndef TOPICS_SANDBOX_H
#define TOPICS_SANDBOX_H

extern void sandbox_init(void);

/*
 * Calls the body as the role and with that role's settings, and then the deferred
 * triggers.  The transaction must have been started for this, and must end next.
 */
extern void sandbox_run(Oid role, void (*body)(void *), void *argument);

/*
 * A session that may have advisory locks notes them first, in a memory context that
 * lasts.  After each such transaction, the second call undoes what it did to them.
 */
extern void sandbox_note_session_locks(void);
extern void sandbox_restore_session_locks(void);

#endif
