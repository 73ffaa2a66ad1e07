
CREATE FUNCTION topics_data.write_definition() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'topics_write_definition';
COMMENT ON FUNCTION topics_data.write_definition IS 'Copies a new topic''s definition to its table''s options';

-- Version 0.1.0 stored times such as "6M", which a definition may not have.
CREATE FUNCTION topics_data.plain_settings(config jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
BEGIN
    RETURN config || coalesce((
        SELECT jsonb_object_agg(key, value::interval::text) FROM jsonb_each_text(config)
        WHERE key ~ 'retention$|_(lag|age|timeout)$' AND value !~ '^(P|0$)'
          AND value ~ '[0-9] *M(?![a-zA-Z])|[0-9],[0-9]|[0-9](?![0-9.:]| *[a-zA-Z])'), '{}');
END
$$;
COMMENT ON FUNCTION topics_data.plain_settings IS 'Settings, with any ambiguous time spelled out';
