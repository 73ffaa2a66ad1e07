/*
 * owner_settings.h
 *	  Giving a handler the settings that its owner would have after logging in.
 */
#ifndef TOPICS_OWNER_SETTINGS_H
#define TOPICS_OWNER_SETTINGS_H

/* Finds the settings that are this session's own.  The list goes in the current memory context. */
extern void owner_settings_note_session(void);

/* For the rest of the transaction, undoes those and makes the role's. */
extern void owner_settings_apply(Oid role);

/* Whether the setting's value comes from the client, and not from the server, database or role. */
extern bool owner_settings_would_undo(const char *name);

#endif
