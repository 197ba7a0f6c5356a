# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: suppliers
description: Three suppliers' price lists, each in its own layout, become one Parquet table through one sub-flow.
parameters:
  input: {type: path, default: data/suppliers}
  output: {type: path, default: out/suppliers}
  table: {type: map, default: {format: parquet}, description: How the table's files are written}
  extension: {type: string, default: parquet}
processors:
  read_acme: {type: GetFile, properties: {directory: "#{input}/acme"}}
  read_bolt: {type: GetFile, properties: {directory: "#{input}/bolt"}}
  read_corvo: {type: GetFile, properties: {directory: "#{input}/corvo"}}
  acme: {use: parts/price-list.yaml, with: {supplier: acme, columns: [sku, qty, price]}}
  bolt: {use: parts/price-list.yaml, with: {supplier: bolt, columns: [qty, remark, sku, price], delimiter: ";"}}
  corvo: {use: parts/price-list.yaml, with: {supplier: corvo, columns: [price, sku, qty]}}
  convert: {type: ConvertRecord, properties: {reader: {format: jsonl}, writer: "#{table}"}}
  save:
    type: PutFile
    properties:
      directory: "#{output}"
      filename: "${supplier}-${filename:substringBeforeLast('.')}.#{extension}"
connections:
  - {from: read_acme, to: acme}
  - {from: read_bolt, to: bolt}
  - {from: read_corvo, to: corvo}
  - {from: acme.rows, to: convert}
  - {from: bolt.rows, to: convert}
  - {from: corvo.rows, to: convert}
  - {from: convert, to: save}
