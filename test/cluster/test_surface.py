"""Every public function and view has a known way with a distributed topic.

A new one must be added here, once it covers the whole topic, is local by design or is refused.
"""

KINDS = {
    "takes no topic, or only an ordinary one": """
        create_topic murmur2 partition_for remap show_key timeline""",
    "reaches every node that it concerns": """
        advise_partitions append capture commit_offset configure configure_group create_group
        delete_records distribute_topic drop_group drop_topic erase hot_keys key_history latest
        maintain metrics move_partition offset_for_time pause produce produce_batch read
        reassign_groups rebalance redrive release remap_impact remap_keys remap_risk remap_waits
        resume roll schedule seek set_types skew split_keys subscribe unschedule unsubscribe verify
        captures groups kafka_partitioners lag lanes list maintenance members partitions placement
        resizes scheduled segments""",
    "keeps to the called node by design": """
        ack ack_all consume heartbeat leave nack peek pending poll run_subscriptions wait wait_any
        kafka_connections terminate_kafka_connection""",
    "raises TP005 unless called on the owner": "check_position skip timeline_end",
    "is refused": "export last_sequence mirror resize",
}


def test_every_function_and_view_is_classified(new_cluster):
    rows = new_cluster().sql(
        """SELECT regexp_replace(proname, '_bytes$', '') FROM pg_proc
           WHERE pronamespace = 'topics'::regnamespace
           UNION SELECT relname FROM pg_class
           WHERE relnamespace = 'topics'::regnamespace AND relkind <> 'c'"""
    )
    assert sorted(" ".join(KINDS.values()).split()) == sorted(name for (name,) in rows)
