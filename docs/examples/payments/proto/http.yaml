type: google.api.Service
config_version: 3
http:
  rules:
    - selector: payments.v1.PaymentService.CreatePayment
      post: /v1/payments
      body: "*"
    - selector: payments.v1.PaymentService.ListPayments
      get: /v1/payments
