# yaml-language-server: $schema=../schemas/test.schema.json
flow: enrich-orders.yaml
tests:
  - name: each order gets its customer and its price, unless one of those is unknown
    parameters: {catalogue: "https://api.example.com/v1"}
    given:
      read:
        - content: |
            customer_id,sku
            1,A-1
            9,A-1
            1,B-2
    # One reply for each distinct key. An empty reply is a key that has no row.
    mock:
      customer: [{json: {name: Ada, country: GB}}, {}]
      product: [{json: {data: {price: "9.90"}}}, {}]
    expect:
      save:
        - content: |
            {"customer_id":1,"sku":"A-1","name":"Ada","country":"GB","price":9.90}
      customer.unmatched:
        - json: {customer_id: 9, sku: A-1}
      product.unmatched:
        - json: {customer_id: 1, sku: B-2, name: Ada, country: GB}
