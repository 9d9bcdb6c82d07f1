version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  # Resource methods return the resource itself, as the AIPs ask, and Explain takes
  # exactly what CheckAndClaim takes.
  except:
    - RPC_REQUEST_RESPONSE_UNIQUE
  ignore_only:
    RPC_RESPONSE_STANDARD_NAME:
      - proto/idempotency/v1/policy_service.proto
      - proto/idempotency/v1/record_service.proto
    RPC_REQUEST_STANDARD_NAME:
      - proto/idempotency/v1/record_service.proto
breaking:
  use:
    - FILE
