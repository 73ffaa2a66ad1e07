/*
 * transact.h
 *	  Running a transaction that may fail, and telling what its error means.
 *
 * Each of the try_ functions calls the body in the caller's memory context,
 * which must outlast the transaction.  It returns NULL, or the error, copied
 * into that context, once the body's work has been rolled back.  Cancellations
 * are returned too, so a caller that serves a user must raise them again.
 *
 * The body may change the user ID.  That is undone before the commit, so a body
 * that calls users' code must see to it that no deferred trigger is left.
 */
#ifndef TOPICS_TRANSACT_H
#define TOPICS_TRANSACT_H

/* Returns false to have its work rolled back. */
typedef bool (*TransactionBody)(void *argument);

/*
 * For a background process that is not in a transaction.  The body gets a
 * snapshot.  If the process has been told to end, this does not return.
 */
extern ErrorData *try_transaction(TransactionBody body, void *argument);

/* For use inside a transaction, which keeps the locks of a body that succeeds. */
extern ErrorData *try_subtransaction(TransactionBody body, void *argument);

/*
 * For use inside a non-atomic SPI connection, such as a procedure has.  Ends
 * the current transaction after the body, and starts the next.  The body must
 * take its own snapshot.
 */
extern ErrorData *try_spi_transaction(TransactionBody body, void *argument);

typedef enum ErrorClass
{
	ERROR_CLASS_LOCK,	  /* a lock timeout or a deadlock */
	ERROR_CLASS_CANCEL,	  /* a cancel request or a statement timeout */
	ERROR_CLASS_CONFLICT, /* a serialization failure or the like */
	ERROR_CLASS_FAILURE	  /* anything else; it will probably happen again */
} ErrorClass;

extern ErrorClass error_class(const ErrorData *error);

/* Whether the error says only that the work should be tried again. */
static inline bool
error_is_retryable(const ErrorData *error)
{
	return error_class(error) != ERROR_CLASS_FAILURE;
}

#endif
