
CREATE FUNCTION topics_data.describe_transaction(xid xid, pid int)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
SELECT CASE
    WHEN pid IS NOT NULL THEN pg_catalog.format('process %s', pid)
    WHEN xid IS NOT NULL THEN coalesce(
        (SELECT pg_catalog.format('prepared transaction %L', p.gid)
         FROM pg_catalog.pg_prepared_xacts p WHERE p.transaction = xid),
        pg_catalog.format('transaction %s', xid))
END
$$;
COMMENT ON FUNCTION topics_data.describe_transaction IS 'Names an open transaction for a view';
