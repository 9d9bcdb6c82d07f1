policies:
  payments: {displayName: Payments, mode: replay}
apis:
  payments: {policy: payments}
