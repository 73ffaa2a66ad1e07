// Usage: node print_values.js ADDRESS TOPIC ISOLATION.  Prints each value that KafkaJS gets.
const { Kafka, logLevel } = require("kafkajs");

const [address, topic, isolation] = process.argv.slice(2);
const kafka = new Kafka({ brokers: [address], logLevel: logLevel.NOTHING, connectionTimeout: 60000 });
const readUncommitted = isolation === "read_uncommitted";
const consumer = kafka.consumer({ groupId: topic, readUncommitted });

consumer
  .connect()
  .then(() => consumer.subscribe({ topic, fromBeginning: true }))
  .then(() => consumer.run({ eachMessage: async ({ message }) => console.log(`${message.value}`) }));
