# yaml-language-server: $schema=../schemas/test.schema.json
flow: pair-orders.yaml
parameters: {broker: "nats://broker.example:4222"}
tests:
  - name: an order meets its payment, and one with no payment is set apart
    given:
      read:
        - content: |
            {"order": 1, "total": 30}
            {"order": 2, "total": 12}
        - content: |
            {"order": 1, "paid": 30}
    expect:
      save:
        - attributes: {order: 1, merge.reason: max_count}
          content: |-
            {"order": 1, "total": 30}
            {"order": 1, "paid": 30}
      review:
        - attributes: {order: 2, merge.reason: end_of_input}
