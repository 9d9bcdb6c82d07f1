# The REST bindings. They live here so that the protos compile with no third-party includes.
type: google.api.Service
config_version: 3
http:
  rules:
    - selector: idempotency.v1.CheckService.CheckAndClaim
      post: /v1/{api=apis/*}:checkAndClaim
      body: "*"
    - selector: idempotency.v1.CheckService.Complete
      post: /v1/{api=apis/*}:complete
      body: "*"
    - selector: idempotency.v1.CheckService.Release
      post: /v1/{api=apis/*}:release
      body: "*"
    - selector: idempotency.v1.CheckService.Renew
      post: /v1/{api=apis/*}:renew
      body: "*"
    - selector: idempotency.v1.PolicyService.CreatePolicy
      post: /v1/policies
      body: "policy"
    - selector: idempotency.v1.PolicyService.GetPolicy
      get: /v1/{name=policies/*}
    - selector: idempotency.v1.PolicyService.ListPolicies
      get: /v1/policies
    - selector: idempotency.v1.PolicyService.UpdatePolicy
      patch: /v1/{policy.name=policies/*}
      body: "policy"
    - selector: idempotency.v1.PolicyService.DeletePolicy
      delete: /v1/{name=policies/*}
    - selector: idempotency.v1.PolicyService.CreateApi
      post: /v1/apis
      body: "api"
    - selector: idempotency.v1.PolicyService.GetApi
      get: /v1/{name=apis/*}
    - selector: idempotency.v1.PolicyService.ListApis
      get: /v1/apis
    - selector: idempotency.v1.PolicyService.UpdateApi
      patch: /v1/{api.name=apis/*}
      body: "api"
    - selector: idempotency.v1.PolicyService.DeleteApi
      delete: /v1/{name=apis/*}
    - selector: idempotency.v1.PolicyService.CreateApiGroup
      post: /v1/apiGroups
      body: "api_group"
    - selector: idempotency.v1.PolicyService.GetApiGroup
      get: /v1/{name=apiGroups/*}
    - selector: idempotency.v1.PolicyService.ListApiGroups
      get: /v1/apiGroups
    - selector: idempotency.v1.PolicyService.UpdateApiGroup
      patch: /v1/{api_group.name=apiGroups/*}
      body: "api_group"
    - selector: idempotency.v1.PolicyService.DeleteApiGroup
      delete: /v1/{name=apiGroups/*}
    - selector: idempotency.v1.PolicyService.AttachPolicy
      post: /v1/{name=policies/*}:attach
      body: "*"
    - selector: idempotency.v1.PolicyService.DetachPolicy
      post: /v1/{name=policies/*}:detach
      body: "*"
    - selector: idempotency.v1.PolicyService.GetEffectivePolicy
      get: /v1/{name=apis/*}:effectivePolicy
    - selector: idempotency.v1.PolicyService.Apply
      post: /v1/catalog:apply
      body: "*"
    - selector: idempotency.v1.RecordService.Explain
      post: /v1/{api=apis/*}:explain
      body: "*"
    - selector: idempotency.v1.RecordService.GetRecord
      get: /v1/{name=apis/*/records/*}
    - selector: idempotency.v1.RecordService.ListRecords
      get: /v1/{parent=apis/*}/records
    - selector: idempotency.v1.RecordService.ResolveRecord
      post: /v1/{name=apis/*/records/*}:resolve
      body: "*"
    - selector: idempotency.v1.RecordService.EraseRecord
      post: /v1/{name=apis/*/records/*}:erase
      body: "*"
    - selector: idempotency.v1.RecordService.CountOutcomes
      get: /v1/outcomes
