
CREATE FUNCTION topics_data.scan_pages(topic_name text, request bytea) RETURNS SETOF bytea
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'topics_scan_pages';
COMMENT ON FUNCTION topics_data.scan_pages IS 'The records of one partition that another node has selected';

-- A cursor gives all of a partition's pages one snapshot.  With no topic, this only closes it.
CREATE FUNCTION topics_data.next_page(cursor_name refcursor, topic_name text, request bytea) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pages refcursor := cursor_name;
    page bytea;
BEGIN
    IF request IS NOT NULL THEN
        OPEN pages NO SCROLL FOR SELECT topics_data.scan_pages(topic_name, request);
    END IF;
    IF topic_name IS NOT NULL THEN
        FETCH pages INTO page;
    ELSIF NOT EXISTS (SELECT FROM pg_cursors WHERE name = pages::text) THEN
        RETURN NULL;
    END IF;
    IF get_byte(page, 0) IS DISTINCT FROM ascii('m') THEN
        CLOSE pages;
    END IF;
    RETURN encode(page, 'hex');
END
$$;
COMMENT ON FUNCTION topics_data.next_page IS 'Starts, continues or ends another node''s scan of a partition';

CREATE FUNCTION topics_data.partitions_with_strays(topic_name text) RETURNS bigint[]
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'topics_partitions_with_strays';
COMMENT ON FUNCTION topics_data.partitions_with_strays IS 'The partitions that may have keys that hash to another';

REVOKE ALL ON FUNCTION topics_data.scan_pages, topics_data.next_page,
    topics_data.partitions_with_strays FROM PUBLIC;
