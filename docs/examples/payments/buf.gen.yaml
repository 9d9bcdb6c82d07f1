# From the repository's root:
#   buf generate --config docs/examples/payments/buf.workspace.yaml \
#     --template docs/examples/payments/buf.gen.yaml --path docs/examples/payments/proto/payments
version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12]
    out: .
    opt: module=github.com/onceward/onceward
  - local: [go, run, google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2]
    out: .
    opt: module=github.com/onceward/onceward
  - local: [go, run, github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-grpc-gateway@v2.34.0]
    out: .
    opt:
      - module=github.com/onceward/onceward
      - grpc_api_configuration=docs/examples/payments/proto/http.yaml
