// Runs the calls of test_drivers.py with node-pg, and prints "ok" or the error for each.
"use strict";

const { readFileSync } = require("node:fs");
const { Client } = require("pg");

const CONVERSIONS = {
  "text[]": (value) => [value],
  bytea: (value) => Buffer.from(value),
  json: JSON.parse,
  jsonb: JSON.parse,
  integer: Number,
  bigint: BigInt,
  boolean: JSON.parse,
  interval: (value) => `${value} ms`,
  "timestamp with time zone": (value) => new Date(value),
};

async function main() {
  const db = new Client();
  await db.connect();
  for (const line of readFileSync(0, "utf8").split("\n")) {
    const [query, ...fields] = line.split("\t");
    const values = [];
    const text = query.replaceAll("?", () => {
      const [type, value] = fields.splice(0, 2);
      return `$${values.push((CONVERSIONS[type] ?? String)(value))}`;
    });
    if (!query.startsWith("CALL")) await db.query("BEGIN");
    console.log(await db.query(text, values).then(() => "ok", (error) => `${line}: ${error}`));
    await db.query("ROLLBACK");
  }
  await db.end();
}

main();
