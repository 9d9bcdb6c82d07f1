policies:
  # A duplicate gets 409. The key is the header X-Idempotency-Key.
  orders:
    displayName: Orders
    window: 10m
  # A duplicate gets the first response again. The key is the header Idempotency-Key.
  payments:
    displayName: Payments
    tags: [payments]
    mode: replay
    window: 2d

apiGroups:
  shop: {policy: orders}

apis:
  orders: {group: shop}
  payments: {group: shop, policy: payments}
