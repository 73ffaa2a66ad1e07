-- consume is now guarded as it runs, and shares the support function of read and poll.
DROP FUNCTION topics_data.consume_support(internal);
