DROP FUNCTION topics.capture(regclass, text, text[]);
