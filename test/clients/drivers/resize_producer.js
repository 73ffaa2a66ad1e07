// Usage: node resize_producer.js ADDRESS TOPIC [SETTING=VALUE...].  See test_kafka_resize_clients.py.
const readline = require("readline");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

const [address, topic, ...settings] = process.argv.slice(2);
const options = settings.map((each) => each.split("=")).map(([name, value]) => [name, JSON.parse(value)]);
const producer = new Kafka({ brokers: [address], logLevel: logLevel.NOTHING }).producer({
  createPartitioner: Partitioners.DefaultPartitioner,
  ...Object.fromEntries(options),
});
let [sent, failures, highest, running] = [0, 0, 0, false];

async function sendSome() {
  const numbers = Array.from({ length: 100 }, () => sent++);
  const messages = numbers.map((n) => ({ key: `key-${n % 50}`, value: `${n}` }));
  try {
    const results = await producer.send({ topic, messages });
    highest = Math.max(highest, ...results.map((result) => result.partition));
  } catch {
    failures++;
  }
}

async function keepSending() {
  for (running = true; running; ) await sendSome();
}

(async () => {
  await producer.connect();
  let sending;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    if (line === "run") sending = keepSending();
    else if (line === "highest") console.log(`${highest}`);
    else {
      running = false;
      await sending;
      await sendSome();
      console.log(`${sent} ${failures}`);
    }
  }
  await producer.disconnect();
})();
