# yaml-language-server: $schema=../schemas/test.schema.json
flow: quote.yaml
tests:
  - name: an order is priced, saved and answered with 201
    given:
      listen:
        - json: {sku: A-1, qty: 3}
        - json: {sku: A-1, qty: 10}
    expect:
      answer.success:
        - attributes: {http.response.status: 201}
          json: {sku: A-1, qty: 3, cents: 1500}
        - json: {sku: A-1, qty: 10, cents: 4500}
      refuse: []

  - name: a bad order gets 400, and is not saved
    given:
      listen:
        - json: {sku: A-1, qty: 0}
    expect:
      refuse.success:
        - attributes: {http.response.status: 400}
          error: minimum
      save: []
