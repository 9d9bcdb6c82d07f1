# What the OpenAPI document says beyond the protos.
openapiOptions:
  file:
    - file: idempotency/v1/error_reason.proto
      option:
        info:
          title: Onceward
          version: v1
          description: >-
            Stops a retried POST or PATCH from running twice. A refusal is an error whose
            `details` hold a `google.rpc.ErrorInfo` with the reason.
        securityDefinitions:
          security:
            bearer:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: "`Bearer TOKEN`, when the server has a token file."
        security:
          - securityRequirement:
              bearer: {}
  method:
    - method: idempotency.v1.CheckService.CheckAndClaim
      option:
        responses:
          "400":
            description: KEY_UNRESOLVED, KEY_REUSED, CLAIM_LOST or REQUEST_INVALID.
            schema: &status {jsonSchema: {ref: .google.rpc.Status}}
          "409":
            description: DUPLICATE_REQUEST, IN_PROGRESS (with Retry-After), OUTCOME_UNKNOWN or RESPONSE_NOT_RETAINED.
            schema: *status
          "413": &tooLarge
            description: REQUEST_TOO_LARGE.
            schema: *status
          "422":
            description: KEY_REUSED, when the policy's mismatchStatus is 422.
            schema: *status
          "500":
            description: POLICY_MISCONFIGURED or CHECK_FAILED.
            schema: *status
          "503":
            description: STORE_FULL or OVERLOADED, with Retry-After.
            schema: *status
    - method: idempotency.v1.CheckService.Complete
      option: &settlement
        responses:
          "400":
            description: CLAIM_LOST or REQUEST_INVALID.
            schema: *status
          "413": *tooLarge
          "500":
            description: CHECK_FAILED. Repeat the call.
            schema: *status
          "503":
            description: OVERLOADED, with Retry-After.
            schema: *status
    - method: idempotency.v1.CheckService.Release
      option: *settlement
    - method: idempotency.v1.CheckService.Renew
      option: *settlement
