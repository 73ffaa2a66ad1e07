GRANT SELECT ON topics.placement TO PUBLIC;
REVOKE ALL ON FUNCTION topics_data.call_as, topics_data.topic_table, topics_data.privileges,
    topics_data.copy_privileges, topics_data.repeat_privileges, topics_data.drop_copy FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.take_request, topics_data.routes, topics_data.route_to,
    topics_data.on_node, topics_data.on_other_nodes, topics_data.answer, topics_data.ask_node,
    topics_data.create_routes, topics_data.find_route, topics_data.insert_nothing FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.set_owners, topics_data.describe_topic, topics_data.create_copy,
    topics_data.distribute FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.receive_batches, topics_data.received_offset FROM PUBLIC;
