// Creates, uses and deletes a topic with @platformatic/kafka, and prints what it saw as JSON.
const { Admin, Consumer, Producer, stringDeserializers, stringSerializers } = require("@platformatic/kafka");

async function main(address, topic) {
  const options = { clientId: "test", bootstrapBrokers: [address] };
  const admin = new Admin(options);
  const [created] = await admin.createTopics({ topics: [topic], partitions: 3, replicas: 1 });

  const producer = new Producer({ ...options, serializers: stringSerializers });
  await producer.send({ messages: [{ topic, key: "k", value: "v", partition: 2 }] });
  await producer.close();

  const consumer = new Consumer({ ...options, groupId: topic, deserializers: stringDeserializers });
  const stream = await consumer.consume({ topics: [topic], mode: "earliest", maxWaitTime: 100 });
  const { value: record } = await stream[Symbol.asyncIterator]().next();
  await consumer.close(true);

  await admin.deleteTopics({ topics: [topic] });
  await admin.close();
  console.log(JSON.stringify([created.name, created.partitions, record.partition, record.value]));
}

main(...process.argv.slice(2));
