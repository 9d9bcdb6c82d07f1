"""Takes a payment at most once, over gRPC.

    apt-get install python3-grpcio python3-protobuf protobuf-compiler protobuf-compiler-grpc libprotobuf-dev
    ./generate
    echo '{"amount":5}' | /usr/bin/python3 pay.py KEY [API]
"""

import contextlib
import json
import logging
import os
import sys
import threading
import time
import uuid

import grpc

import refusal_pb2
from idempotency.v1 import check_service_pb2 as pb
from idempotency.v1.check_service_pb2_grpc import CheckServiceStub

CALL_SECONDS = 5
PATIENCE_SECONDS = 30  # An attempt_id is honoured for 60 s.
UNANSWERED = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "INTERNAL", "CANCELLED", "UNKNOWN"}

service = CheckServiceStub(grpc.insecure_channel(os.getenv("ONCEWARD_GRPC_ADDR", "127.0.0.1:7400")))


class NotStarted(Exception):
    """Raised by work that certainly had no effect."""


def refusal_of(error):
    """Returns the ErrorInfo of a refusal, and an empty one for any other error."""
    trailer = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    for detail in refusal_pb2.Status.FromString(trailer).details:
        if detail.type_url.endswith("/google.rpc.ErrorInfo"):
            return refusal_pb2.ErrorInfo.FromString(detail.value)
    return refusal_pb2.ErrorInfo()


def call(method, message):
    """Resends a call until it gets a verdict. All four calls are safe to repeat unchanged."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return method(message, timeout=CALL_SECONDS)
        except grpc.RpcError as error:
            final = error.code().name not in UNANSWERED or refusal_of(error).reason == "POLICY_MISCONFIGURED"
            if final or time.monotonic() > give_up:
                raise
        time.sleep(1)


def problem(status, reason, headers=()):
    return pb.Response(status=int(status), headers=headers, body=json.dumps({"reason": reason}))


def refuse(error):
    info = refusal_of(error)
    match info.reason:
        case "IN_PROGRESS" | "OVERLOADED" | "STORE_FULL":  # Nothing ran now: the caller retries with the same key.
            return problem(info.metadata["httpStatus"], info.reason, [pb.Header(name="Retry-After", value="1")])
        case (
            "DUPLICATE_REQUEST" | "RESPONSE_NOT_RETAINED"  # It ran before.
            | "OUTCOME_UNKNOWN"  # It may have run: the caller must not try a new key.
            | "KEY_UNRESOLVED" | "KEY_REUSED" | "REQUEST_INVALID" | "REQUEST_TOO_LARGE"  # The caller's mistake.
        ):
            return problem(info.metadata["httpStatus"], info.reason)
        case _:  # Our fault. Never run the work unchecked.
            logging.error("check failed: %s %s", error.details(), info.metadata.get("cause", ""))
            return problem(500, info.reason or "CHECK_FAILED")


def once(request, work):
    """Runs work(operation_id) unless the request is a duplicate, and returns the response to send."""
    try:
        # Fresh for each incoming request, and the same in each resend.
        claim = call(service.CheckAndClaim, pb.CheckAndClaimRequest(**request, attempt_id=str(uuid.uuid4())))
    except grpc.RpcError as error:
        return refuse(error)
    if claim.decision == pb.DECISION_REPLAY:
        return claim.response
    if claim.decision == pb.DECISION_PASS:
        return work(str(uuid.uuid4()))
    if claim.decision != pb.DECISION_PROCEED:
        return problem(500, "CHECK_FAILED")

    owner = {"api": request["api"], "claim_token": claim.claim_token}
    settled = threading.Event()

    def renew():
        while not settled.wait(claim.hold.seconds / 3):
            with contextlib.suppress(grpc.RpcError):
                service.Renew(pb.RenewRequest(**owner), timeout=CALL_SECONDS)

    def settle(method, message):
        try:
            call(method, message)
        except grpc.RpcError as error:  # This must not replace the response: the work is done.
            logging.error("settling %s: %s", claim.operation_id, error.details())

    if claim.HasField("hold"):
        threading.Thread(target=renew, daemon=True).start()
    try:
        response = work(claim.operation_id)
        # A status in the policy's releaseOn frees the key.
        settle(service.Complete, pb.CompleteRequest(**owner, response=response))
        return response
    except NotStarted as error:
        logging.error("operation %s: %s", claim.operation_id, error)
        settle(service.Release, pb.ReleaseRequest(**owner, not_started=True))
        return problem(503, "NOT_STARTED")
    except Exception as error:  # Never release: the money may have moved.
        logging.error("operation %s: %s", claim.operation_id, error)
        settle(service.Complete, pb.CompleteRequest(**owner, outcome_unknown=True))
        return problem(502, "OUTCOME_UNKNOWN")
    finally:
        settled.set()


def charge(operation_id, body):
    """Stands in for a payment provider, which would take operation_id as its own idempotency key."""
    if b"offline" in body:
        raise NotStarted("the provider refused the connection")
    print("charging", operation_id, file=sys.stderr, flush=True)
    if b"slow" in body:
        time.sleep(10)
    if b"timeout" in body:
        raise TimeoutError("the provider did not answer")
    if b"declined" in body:
        return problem(402, "DECLINED")
    headers = [pb.Header(name="Content-Type", value="application/json")]
    return pb.Response(status=201, headers=headers, body=json.dumps({"payment": operation_id}))


def main(key="", api="payments"):
    body = sys.stdin.buffer.read()
    request = {
        "api": f"apis/{api}",
        "client": "alice",  # Whom your authentication found.
        "method": "POST",
        "path": "/payments",
        "headers": {"Idempotency-Key": key, "Content-Type": "application/json"},
        "body_bytes": body,
    }
    response = once(request, lambda operation_id: charge(operation_id, body))
    print(response.status, response.body or response.body_bytes.decode())
    for header in response.headers:
        print(f"{header.name}: {header.value}")


if __name__ == "__main__":
    main(*sys.argv[1:])
