# yaml-language-server: $schema=../../schemas/test.schema.json
flow: price-list.yaml
parameters:
  supplier: acme
  columns: [price, note, sku, qty]
tests:
  - name: the columns are named by their places, and a row with a price of too many digits is reported
    given:
      files:
        - attributes: {filename: march.csv}
          content: "Price,Note,Item,Stock\n4.50,new,A-1,3\n0.125,,A-2,9\n"
    expect:
      rows:
        - attributes: {supplier: acme, filename: march.csv}
          json: {supplier: acme, sku: A-1, qty: 3, price: 4.50}
      invalid: [{}]
