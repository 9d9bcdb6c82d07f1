# For Traefik's file provider. Put in your replicas' addresses, and add TLS.
http:
  routers:
    onceward:
      rule: PathPrefix(`/`)
      middlewares: [client]
      service: onceward
  middlewares:
    # Never the caller's own. For client: {header: X-Client-Id}, authenticate after this, and set it there.
    client:
      headers:
        customRequestHeaders: {X-Client-Id: ""}
  services:
    onceward:
      loadBalancer:
        servers:
          - url: http://127.0.0.2:7402
          - url: http://127.0.0.3:7402
        # A stopping replica fails this, and serves on for --shutdown-delay. So nothing needs a retry.
        # A restarted one is used only after the next check, so wait 2 s before you stop another.
        healthCheck: {path: /readyz, port: 7401, interval: 1s, timeout: 3s}
