type: google.api.Service
config_version: 3
http:
  rules:
    - {selector: shoptest.Shop.Charge, post: /Charge, body: "*"}
    - {selector: shoptest.Shop.Refund, post: /Refund, body: "*"}
    - {selector: shoptest.Shop.Cancel, post: /Cancel, body: "*"}
    - {selector: shoptest.Shop.Quote, post: /Quote, body: "*"}
    - {selector: shoptest.Shop.OptedOut, post: /OptedOut, body: "*"}
    - selector: shoptest.Shop.Save
      post: /Save
      body: "*"
      additional_bindings:
        - {patch: /Save, body: "*"}
        - {put: /Save, body: "*"}
        - {get: /Save}
        - {delete: /Save}
