// The middle of the chain: stock.js PORT WAREHOUSE_URL

import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const [port, warehouse] = process.argv.slice(2);
let started = 0;

const server = http.createServer(async (request, response) => {
  if (request.url === "/count") {
    return response.end(`${started}\n`);
  }
  started++;
  if (request.url === "/slow") {
    await sleep(400);
  }
  // An OpenTelemetry agent passes baggage on by itself.
  const headers = { baggage: request.headers.baggage ?? "" };
  http
    .get(warehouse + request.url, { headers }, (answer) => {
      answer.on("error", () => response.destroy());
      answer.pipe(response.writeHead(answer.statusCode));
    })
    .on("error", () => response.destroy());
});

server.listen(Number(port), "127.0.0.1", () => console.log(`127.0.0.1:${server.address().port}`));
