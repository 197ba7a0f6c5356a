# yaml-language-server: $schema=../../schemas/flow.schema.json
version: 1
name: price-list
description: Turns one supplier's CSV into records of supplier, sku, qty and price.
parameters:
  supplier: {type: string}
  columns: {type: list, description: "What the supplier's columns mean, in their order"}
  delimiter: {type: string, default: ","}
inputs:
  files: {content: csv}
outputs:
  rows:
    content: jsonl
    attributes: {supplier: string}
    fields: {supplier: string, sku: string, qty: int, price: "decimal(12,2)"}
  invalid: {description: Reports of the rows that could not be read}
processors:
  tag: {type: UpdateAttribute, properties: {set: {supplier: "#{supplier}"}}}
  shape:
    type: UpdateRecord
    properties:
      reader:
        format: csv
        delimiter: "#{delimiter}"
        columns: "#{columns}"
        fields: {sku: string, qty: int, price: "decimal(12,2)"}
      writer: {format: jsonl}
      set: {supplier: "${supplier}"}
      select: [supplier, sku, qty, price]
connections:
  - {from: files, to: tag}
  - {from: tag, to: shape}
  - {from: shape, to: rows}
  - {from: shape.invalid, to: invalid}
