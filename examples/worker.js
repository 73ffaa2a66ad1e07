#!/usr/bin/env node
// A worker that handles each record at least once, and each key's records in order.
//
// Usage: worker.js TOPIC GROUP MEMBER
//
// It needs "npm install pg", and connects as the PG* variables say.  Start as many as
// you like, each under a member name of its own.
"use strict";

const { Client } = require("pg");

const FENCED = "TP001";

// Your work goes here.  It may see a record twice, and throws to have it retried.
async function handle({ key, value }) {
  console.log(key, JSON.parse(value).status);
}

async function settle(db, deliveries) {
  const failedKeys = new Set();
  for (const delivery of deliveries) {
    // These come again after the record that failed.
    if (failedKeys.has(delivery.key)) continue;
    try {
      await handle(delivery);
    } catch (error) {
      failedKeys.add(delivery.key);
      const delay = `${100 * 2 ** Math.min(delivery.attempt, 10)} ms`;
      await db.query("SELECT topics.nack($1, $2, $3)", [delivery.receipt, delay, String(error)]);
      continue;
    }
    await db.query("SELECT topics.ack($1)", [delivery.receipt]);
  }
}

async function main(topic, group, member) {
  let stopping = false;
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => (stopping = true));

  const db = new Client();
  await db.connect();
  while (!stopping) {
    // Take no more than you can finish within the group's session_timeout.
    const { rows } = await db.query(
      "SELECT * FROM topics.poll($1, $2, $3, max_records => 100, wait => '1s')",
      [topic, group, member],
    );
    try {
      await settle(db, rows);
    } catch (error) {
      // When fenced, another member has these records now.
      if (error.code !== FENCED) throw error;
    }
  }
  await db.query("SELECT topics.leave($1, $2, $3)", [topic, group, member]);
  await db.end();
}

if (process.argv.length !== 5) {
  console.error("Usage: worker.js TOPIC GROUP MEMBER");
  process.exit(1);
}
main(...process.argv.slice(2)).catch((error) => {
  console.error(error);
  process.exit(1);
});
