GRANT SELECT ON topics.placement TO PUBLIC;
REVOKE ALL ON FUNCTION topics_data.topic_table, topics_data.privileges,
    topics_data.copy_privileges, topics_data.repeat_privileges, topics_data.drop_copy FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.take_request, topics_data.routes, topics_data.route_to,
    topics_data.on_node, topics_data.on_other_nodes, topics_data.answer, topics_data.ask_node,
    topics_data.create_routes, topics_data.find_route, topics_data.empty_insert FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.set_owners, topics_data.describe_topic, topics_data.create_copy,
    topics_data.distribute FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.receive_batches, topics_data.received_offset FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.on_every_node, topics_data.copy_part,
    topics_data.oldest_user, topics_data.drain_users, topics_data.switch_partition FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.export_part, topics_data.import_part FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.lock_for_move, topics_data.roll_for_move, topics_data.request_maintenance,
    topics_data.force_lanes, topics_data.adopt_group, topics_data.with_offset, topics_data.newest_positions,
    topics_data.replace_positions, topics_data.lanes_in_force, topics_data.match_lanes,
    topics_data.describe_partition, topics_data.with_local_groups, topics_data.attach_groups,
    topics_data.attach_segments, topics_data.attach_spans, topics_data.attach_partition,
    topics_data.detach_partition, topics_data.set_owner FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.find_target, topics_data.add_route, topics_data.spread_topic,
    topics_data.check_owners_in_reach FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.next_move FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.call_as, topics_data.require_map, topics_data.answer_call,
    topics_data.call_other_nodes, topics_data.call_nodes, topics_data.call_all_nodes,
    topics_data.spread_group, topics_data.missing_groups FROM PUBLIC;
REVOKE ALL ON FUNCTION topics_data.scan_pages, topics_data.next_page,
    topics_data.partitions_with_strays FROM PUBLIC;
GRANT SELECT ON topics_report.node_list, topics_report.node_partitions, topics_report.node_groups,
    topics_report.node_members, topics_report.node_lag, topics_report.node_lanes,
    topics_report.node_maintenance, topics_report.node_kafka_partitioners, topics_report.node_scheduled,
    topics_report.node_segments, topics_report.node_overdue, topics_report.reach, topics_report.overdue TO PUBLIC;
REVOKE ALL ON FUNCTION topics_data.dump_of_node, topics_data.merge_dumps, topics_data.keep_partitions,
    topics_data.take_letters FROM PUBLIC;
