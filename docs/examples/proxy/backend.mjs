// A backend that knows nothing of idempotency: every POST takes a payment. GET /runs counts them.
// The X-Simulate header makes it answer with a status such as 429, or in one of the ways below.
//
//   node backend.mjs [PORT]
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";

const simulations = new Map(Object.entries({
  slow: (response, receipt) => setTimeout(() => response.writeHead(201).end(receipt), 3000),
  crash: (response) => response.destroy(),
  empty: (response) => response.writeHead(204).end(),
  large: (response) => response.writeHead(201).end(Buffer.alloc(5 << 20, "x")),
  gzip: (response, receipt) => response.writeHead(201, { "Content-Encoding": "gzip" }).end(gzipSync(receipt)),
  redirect: (response) => response.writeHead(303, {
    "Location": "/receipt",
    "Content-Disposition": 'attachment; filename="x,y"',
    "Set-Cookie": "session=1",
  }).end(),
}));

const counts = { runs: 0, payments: 0 };

async function serve(request, response) {
  console.log(request.method, request.url, "from port", request.socket.remotePort);
  response.setHeader("Content-Type", "application/json");
  if (request.method !== "POST") {
    return request.url === "/runs" ? response.end(JSON.stringify(counts) + "\n") : response.writeHead(404).end();
  }
  counts.runs++;
  const { amount } = JSON.parse(await text(request) || "{}");
  const simulate = request.headers["x-simulate"];
  if (/^[45]\d\d$/.test(simulate)) {
    return response.writeHead(Number(simulate)).end();
  }
  const receipt = JSON.stringify({ payment: ++counts.payments, amount }) + "\n";
  return simulations.has(simulate) ? simulations.get(simulate)(response, receipt) : response.writeHead(201).end(receipt);
}

const server = createServer((request, response) => serve(request, response).catch(() => response.writeHead(400).end()));
server.listen(process.argv[2] ?? 8080, "127.0.0.1", () => console.log(`listening on 127.0.0.1:${server.address().port}`));
