listen: 127.0.0.1:7402
routes:
  - prefix: /payments
    upstream: http://127.0.0.1:8080
    api: payments
    client: {header: X-Client-Id}
  - prefix: /
    upstream: http://127.0.0.1:8080
    unchecked: true
