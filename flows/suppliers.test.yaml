# yaml-language-server: $schema=../schemas/test.schema.json
flow: suppliers.yaml
parameters:
  table: {format: csv}
  extension: csv
tests:
  - name: each supplier's layout gives the same columns
    given:
      read_acme: [{file: data/suppliers/acme/2026-03.csv}]
      read_corvo: [{file: data/suppliers/corvo/2026-03.csv}]
    expect:
      save:
        - attributes: {supplier: acme}
          content: "supplier,sku,qty,price\nacme,A-100,12,4.50\nacme,A-101,3,19.99\n"
        - attributes: {supplier: corvo}
          content: "supplier,sku,qty,price\ncorvo,C-1,5,7.20\n"

  - name: a bad row stays as a dead letter of its supplier's instance
    given:
      read_bolt: [{content: "stock;remark;item;price\nmany;;B-7;0.35\n2;;B-8;1.00\n"}]
    expect:
      bolt.rows: [{json: {supplier: bolt, sku: B-8, qty: 2, price: 1.00}}]
      bolt/shape.invalid: [{}]
