version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12]
    out: gen
    opt: paths=source_relative
  - local: [go, run, google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2]
    out: gen
    opt: paths=source_relative
  - local: [go, run, github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-grpc-gateway@v2.34.0]
    out: gen
    opt:
      - paths=source_relative
      - grpc_api_configuration=proto/idempotency/v1/http.yaml
  - local: [go, run, github.com/grpc-ecosystem/grpc-gateway/v2/protoc-gen-openapiv2@v2.34.0]
    out: gen/openapi
    strategy: all
    # These have no REST binding.
    exclude_types: [idempotency.v1.BackupService, idempotency.v1.PipelineService]
    opt:
      - grpc_api_configuration=proto/idempotency/v1/http.yaml
      - openapi_configuration=proto/idempotency/v1/openapi.yaml
      - allow_merge=true
      - merge_file_name=onceward
      - expand_slashed_path_patterns=true
      - openapi_naming_strategy=simple
      # Lists updateMask, which the gateway accepts.
      - allow_patch_feature=false
