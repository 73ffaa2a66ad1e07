/*
 * deferral.h
 *	  Whether work can still be left to our pre-commit callback.
 */
#ifndef TOPICS_DEFERRAL_H
#define TOPICS_DEFERRAL_H

extern void deferral_init(void);

/* If this is false, the caller must do its work at once. */
extern bool can_defer_to_commit(void);

extern void deferral_pre_commit(bool prepare);
extern void deferral_end_transaction(void);

/* True from the start of our callback for PREPARE TRANSACTION. */
extern bool transaction_is_preparing(void);

#endif
