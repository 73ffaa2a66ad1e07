CREATE TABLE topics_data.kafka_broker (
    node int PRIMARY KEY,
    timeline int NOT NULL,
    system_id bigint NOT NULL,
    address text                                -- as advertised; null while it is down
);
