
CREATE FUNCTION topics_data.finish_update() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_finish_update';
SELECT topics_data.finish_update();
DROP FUNCTION topics_data.finish_update();
DROP TABLE topics_data.dumpers;
