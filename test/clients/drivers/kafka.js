// Usage: node kafka.js SCENARIO ADDRESS TOPIC [ARGUMENT...].  Prints the result as JSON.
const { Kafka, CompressionTypes, Partitioners, logLevel } = require("kafkajs");

const [scenario, address, topic, ...rest] = process.argv.slice(2);
const settings = {
  brokers: [address],
  logLevel: logLevel.NOTHING,
  connectionTimeout: 60000,
  retry: { initialRetryTime: 20, maxRetryTime: 200, retries: 300 },
};
let kafka = new Kafka(settings);

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const numbers = (count) => [...Array(count).keys()];

async function connected(client) {
  await client.connect();
  return client;
}

const newProducer = (options) =>
  connected(kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, ...options }));

// Apache Kafka answers before its broker knows of the change.
async function awaitPartitions(admin, count) {
  const offsets = () => admin.fetchTopicOffsets(topic).catch(() => []);
  while ((await offsets()).length !== count) await sleep(20);
}

async function createTopic(numPartitions) {
  const admin = await connected(kafka.admin());
  await admin.createTopics({ topics: [{ topic, numPartitions }], waitForLeaders: false });
  await awaitPartitions(admin, numPartitions);
  return admin;
}

async function newConsumer(eachMessage, maxWaitTimeInMs = 100) {
  const consumer = await connected(kafka.consumer({ groupId: topic, maxWaitTimeInMs }));
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({ eachMessage });
  return consumer;
}

async function consume(count) {
  const records = [];
  const consumer = await newConsumer(async ({ partition, message }) => {
    const { offset, key, value, headers } = message;
    const texts = Object.entries(headers).map(([name, bytes]) => [name, String(bytes)]);
    records.push([partition, Number(offset), key && String(key), value && String(value), texts]);
  });
  while (records.length < count) await sleep(20);
  await consumer.disconnect();
  return records;
}

const scenarios = {
  async interleave() {
    const admin = await createTopic(2);
    const producer = await newProducer();
    const acknowledged = [];
    for (const n of numbers(20)) {
      const messages = [{ partition: n % 2, value: `${n}`, headers: { n: `${n}` } }];
      const compression = n % 3 ? CompressionTypes.None : CompressionTypes.GZIP;
      const [{ partition, baseOffset }] = await producer.send({ topic, messages, compression });
      acknowledged.push([partition, Number(baseOffset)]);
    }
    const records = await consume(20);
    const [{ partitions }] = await admin.fetchOffsets({ groupId: topic, topics: [topic] });
    return { acknowledged, records, committed: partitions.map(({ offset }) => Number(offset)) };
  },

  async grow() {
    const send = async () => {
      const producer = await newProducer();
      const [sent] = await producer.send({ topic, messages: [{ key: "user-42", value: "v" }] });
      return sent.partition;
    };
    const admin = await createTopic(3);
    const before = await send();
    await admin.createPartitions({ topicPartitions: [{ topic, count: 6 }] });
    await awaitPartitions(admin, 6);
    return [before, await send()];
  },

  async administer() {
    const admin = await createTopic(1);
    const again = await admin.createTopics({ topics: [{ topic }] });
    const producer = await newProducer();
    const messages = numbers(5).map((n) => ({ value: `${n}`, timestamp: 1000 * (n + 1) }));
    await producer.send({ topic, messages });
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: "1" }] });
    const [{ low, high }] = await admin.fetchTopicOffsets(topic);
    const [{ offset: byTime }] = await admin.fetchTopicOffsetsByTimestamp(topic, 2500);
    await admin.setOffsets({ groupId: topic, topic, partitions: [{ partition: 0, offset: "3" }] });
    const resumed = (await consume(2)).map((record) => record[1]);
    const listed = (await admin.listGroups()).groups.some(({ groupId }) => groupId === topic);
    const [{ state }] = (await admin.describeGroups([topic])).groups;
    const [{ errorCode }] = await admin.deleteGroups([topic]);
    await admin.deleteTopics({ topics: [topic] });
    return { again, low, high, byTime, resumed, listed, state, errorCode };
  },

  consume: (count) => consume(Number(count)),

  // The milliseconds that five fetches take, when each may wait for 200.
  async idle() {
    const consumer = await newConsumer(async () => {}, 200);
    const times = [];
    consumer.on(consumer.events.FETCH, () => times.push(performance.now()));
    while (times.length < 8) await sleep(20);
    return times[7] - times[2];
  },

  async login(username, password) {
    const sasl = { mechanism: "scram-sha-256", username, password };
    kafka = new Kafka({ ...settings, sasl, retry: { retries: 0 } });
    return (await connected(kafka.admin())).listTopics();
  },

  // Whatever the limit, KafkaJS keeps one idempotent request in flight to each broker.
  async idempotent(count) {
    const { retry } = settings;
    const producer = await newProducer({ idempotent: true, maxInFlightRequests: 5, retry });
    for (const n of numbers(Number(count))) {
      const messages = numbers(2).map((partition) => ({ partition, value: `${n}` }));
      await producer.send({ topic, messages });
    }
    return null;
  },

  // See test_kafka_transaction_clients.py.
  async transactions() {
    const start = () => newProducer({ transactionalId: topic, retry: settings.retry });
    const begin = async (producer, ...values) => {
      const transaction = await producer.transaction();
      await transaction.send({ topic, messages: values.map((value) => ({ value })) });
      return transaction;
    };
    const producer = await start();
    await (await begin(producer, "aborted")).abort();
    const second = await begin(producer, "a", "b");
    const topics = [{ topic, partitions: [{ partition: 0, offset: "1" }] }];
    await second.sendOffsets({ consumerGroupId: `${topic}-offsets`, topics });
    await second.commit();
    const zombie = await begin(producer, "zombie");
    await (await begin(await start(), "c")).commit();
    const fenced = await zombie.commit().then(
      () => "committed",
      ({ type }) => (type === "INVALID_PRODUCER_EPOCH" ? "fenced" : type),
    );
    return [fenced, ...(await consume(3)).map((record) => record[3])];
  },
};

scenarios[scenario](...rest)
  .catch((error) => ({ error: error.message }))
  .then((result) => process.stdout.write(JSON.stringify(result), () => process.exit()));
