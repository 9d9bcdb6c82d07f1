policies:
  payments: {displayName: Payments, mode: replay}
  orders: {displayName: Orders, headerName: Idempotency-Key}
  brief: {displayName: Brief hold, mode: replay, hold: 8s}
  bodies: {displayName: Whole bodies, identifierSource: full-payload}
apis:
  payments: {policy: payments}
  orders: {policy: orders}
  brief: {policy: brief}
  bodies: {policy: bodies}
  unguarded: {}
