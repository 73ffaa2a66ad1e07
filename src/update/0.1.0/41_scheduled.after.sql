GRANT SELECT ON topics.scheduled TO PUBLIC;
