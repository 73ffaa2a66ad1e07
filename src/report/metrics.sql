
CREATE FUNCTION topics.metrics() RETURNS text
LANGUAGE c SET search_path = pg_catalog, pg_temp SET jit = off
AS 'MODULE_PATHNAME', 'topics_metrics';
COMMENT ON FUNCTION topics.metrics IS 'Topics, partitions and groups in Prometheus''s text format';
