// Takes a payment at most once, over gRPC. It reads the protos as it starts.
//
//   npm install
//   echo '{"amount":5}' | node pay.mjs KEY [API]
import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const CALL_MS = 5_000;
const PATIENCE_MS = 30_000; // An attemptId is honoured for 60 s.
const UNANSWERED = ["UNAVAILABLE", "DEADLINE_EXCEEDED", "INTERNAL", "CANCELLED", "UNKNOWN"];

const protos = loadSync(["idempotency/v1/check_service.proto", "refusal.proto"], {
  includeDirs: ["../../../proto", ".."].map((dir) => fileURLToPath(new URL(dir, import.meta.url))),
  enums: String,
  longs: Number,
});
const { CheckService } = grpc.loadPackageDefinition(protos).idempotency.v1;
const service = new CheckService(process.env.ONCEWARD_GRPC_ADDR ?? "127.0.0.1:7400", grpc.credentials.createInsecure());

/** Thrown by work that certainly had no effect. */
class NotStarted extends Error {}

/** Returns the ErrorInfo of a refusal, and undefined for any other error. */
function refusalOf(error) {
  const [trailer] = error.metadata?.get("grpc-status-details-bin") ?? [];
  const details = trailer && protos["refusal.Status"].deserialize(trailer).details;
  const info = details?.find((detail) => detail.typeUrl.endsWith("/google.rpc.ErrorInfo"));
  return info && protos["refusal.ErrorInfo"].deserialize(info.value);
}

/** Resends a call until it gets a verdict. All four calls are safe to repeat unchanged. */
async function call(method, message) {
  for (const giveUp = Date.now() + PATIENCE_MS; ; await sleep(1_000)) {
    try {
      return await promisify(service[method]).call(service, message, { deadline: Date.now() + CALL_MS });
    } catch (error) {
      const final = !UNANSWERED.includes(grpc.status[error.code]) || refusalOf(error)?.reason === "POLICY_MISCONFIGURED";
      if (final || Date.now() > giveUp) throw error;
    }
  }
}

const problem = (status, reason, headers = []) => ({ status, headers, body: JSON.stringify({ reason }) });

function refuse(error) {
  const { reason, metadata } = refusalOf(error) ?? {};
  switch (reason) {
    case "IN_PROGRESS": // Nothing ran now: the caller retries with the same key.
    case "OVERLOADED":
    case "STORE_FULL":
      return problem(Number(metadata.httpStatus), reason, [{ name: "Retry-After", value: "1" }]);
    case "DUPLICATE_REQUEST": // It ran before.
    case "RESPONSE_NOT_RETAINED":
    case "OUTCOME_UNKNOWN": // It may have run: the caller must not try a new key.
    case "KEY_UNRESOLVED": // The caller's mistake.
    case "KEY_REUSED":
    case "REQUEST_INVALID":
    case "REQUEST_TOO_LARGE":
      return problem(Number(metadata.httpStatus), reason);
    default: // Our fault. Never run the work unchecked.
      console.error("check failed:", error.message, metadata?.cause ?? "");
      return problem(500, reason ?? "CHECK_FAILED");
  }
}

/** Runs work(operationId) unless the request is a duplicate, and returns the response to send. */
async function once(request, work) {
  let claim;
  try {
    // Fresh for each incoming request, and the same in each resend.
    claim = await call("checkAndClaim", { ...request, attemptId: randomUUID() });
  } catch (error) {
    return refuse(error);
  }
  if (claim.decision === "DECISION_REPLAY") return claim.response;
  if (claim.decision === "DECISION_PASS") return work(randomUUID());
  if (claim.decision !== "DECISION_PROCEED") return problem(500, "CHECK_FAILED");

  const owner = { api: request.api, claimToken: claim.claimToken };
  // A failure here must not replace the response: the work is done.
  const settle = (method, fields) =>
    call(method, { ...owner, ...fields }).catch((error) => console.error(`${method} ${claim.operationId}:`, error.message));
  const renew = () => service.renew(owner, { deadline: Date.now() + CALL_MS }, () => {});
  const renewing = claim.hold && setInterval(renew, (claim.hold.seconds * 1_000) / 3);
  try {
    const response = await work(claim.operationId);
    await settle("complete", { response }); // A status in the policy's releaseOn frees the key.
    return response;
  } catch (error) {
    console.error(`operation ${claim.operationId}:`, error?.message);
    if (error instanceof NotStarted) {
      await settle("release", { notStarted: true });
      return problem(503, "NOT_STARTED");
    }
    await settle("complete", { outcomeUnknown: true }); // Never release: the money may have moved.
    return problem(502, "OUTCOME_UNKNOWN");
  } finally {
    clearInterval(renewing);
  }
}

/** Stands in for a payment provider, which would take operationId as its own idempotency key. */
async function charge(operationId, body) {
  if (body.includes("offline")) throw new NotStarted("the provider refused the connection");
  console.error("charging", operationId);
  if (body.includes("slow")) await sleep(10_000);
  if (body.includes("timeout")) throw new Error("the provider did not answer");
  if (body.includes("declined")) return problem(402, "DECLINED");
  return { status: 201, headers: [{ name: "Content-Type", value: "application/json" }], body: JSON.stringify({ payment: operationId }) };
}

const [key = "", api = "payments"] = process.argv.slice(2);
const body = await buffer(process.stdin);
const request = {
  api: `apis/${api}`,
  client: "alice", // Whom your authentication found.
  method: "POST",
  path: "/payments",
  headers: { "Idempotency-Key": key, "Content-Type": "application/json" },
  bodyBytes: body,
};
const response = await once(request, (operationId) => charge(operationId, body));
console.log(`${response.status} ${response.body ?? response.bodyBytes ?? ""}`);
for (const { name, value } of response.headers ?? []) console.log(`${name}: ${value ?? ""}`);
service.close();
