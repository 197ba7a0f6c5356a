version: 1
name: inner
description: Each way to write a port.
parameters:
  columns: {type: list, default: [sku]}
  writer: {type: map, default: {format: jsonl}}
  delimiter: {default: ";"}
types:
  table: {attributes: {filename: string}}
inputs:
  raw: table
outputs:
  rows: {attributes: {record.count: int}}
  rest:
processors:
  shape:
    type: ConvertRecord
    properties:
      reader: {format: csv, columns: "#{columns}", delimiter: "#{delimiter}"}
      writer: "#{writer}"
connections:
  - {from: raw, to: shape}
  - {from: shape, to: rows}
  - {from: shape.invalid, to: rest}
