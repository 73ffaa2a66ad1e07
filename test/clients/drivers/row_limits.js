// For test_delivery_guard.py: consumes with node-pg in pages, to the end or for one page.
"use strict";

const { Client, Query } = require("pg");

async function main() {
  const db = new Client();
  await db.connect();
  const query = new Query({ text: "SELECT * FROM topics.consume('t', 'g')", rows: 7 });

  // As a cursor library does when it is closed early, end the exchange after the first page.
  if (process.argv[2] === "limit") query.handlePortalSuspended = (connection) => connection.sync();
  await db.query("BEGIN");
  let rows = 0;
  await new Promise((resolve, reject) =>
    db.query(query).on("row", () => rows++).on("end", resolve).on("error", reject),
  );
  console.log(await db.query("COMMIT").then(() => `${rows}`, (error) => error.code));
  await db.end();
}

main();
