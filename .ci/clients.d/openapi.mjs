// Drives the server with the client that swagger-typescript-api generated from /openapi.json.
import assert from "node:assert/strict";
import { Api } from "./onceward.js";

const { v1 } = new Api({ baseUrl: `http://${process.env.ONCEWARD_HTTP_ADDR}` });
const refused = (call, status, reason) =>
  assert.rejects(call, (answer) => answer.status === status && answer.error.details?.[0].reason === reason);

await v1.policyServiceCreatePolicy({ policyId: "refunds" }, { displayName: "Refunds", mode: "MODE_REPLAY" });
await v1.policyServiceCreateApi({ apiId: "refunds" }, {});
await v1.policyServiceAttachPolicy("refunds", { target: "apis/refunds" });
await v1.policyServiceUpdatePolicy("refunds", { mismatchStatus: 422 }, { updateMask: "mismatchStatus" });
await refused(v1.policyServiceCreateApi({ apiId: "refunds" }, {}), 409);

const request = { client: "alice", method: "POST", path: "/refunds", headers: { "Idempotency-Key": "r1" }, body: "{}" };
const check = (changes, api = "refunds") => v1.checkServiceCheckAndClaim(api, { ...request, ...changes });
const { claimToken } = (await check()).data;
await refused(check(), 409, "IN_PROGRESS");
await v1.checkServiceRenew("refunds", { claimToken });
await v1.checkServiceComplete("refunds", { claimToken, response: { status: 201, body: "refunded" } });
assert.equal((await check()).data.response.body, "refunded");
await refused(check({ body: "[]" }), 422, "KEY_REUSED");
await refused(check({ headers: {} }), 400, "KEY_UNRESOLVED");
await refused(check({}, "typo"), 500, "POLICY_MISCONFIGURED");
await refused(v1.checkServiceRelease("refunds", { claimToken }), 400, "CLAIM_LOST");
assert.equal((await v1.recordServiceListRecords("refunds")).data.records[0].state, "RECORD_STATE_COMPLETED");
