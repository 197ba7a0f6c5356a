# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: enrich-orders
description: Adds to each order its customer from a database, and its product from an API.
parameters:
  input: {type: path, default: data/baskets}
  output: {type: path, default: out/enrich-orders}
  catalogue: {type: string, description: "The API, such as https://api.example.com/v1"}
services:
  shop:
    type: Database
    properties:
      url: "sqlite:#{output}/shop.db"
      # This stands in for the application that owns the table.
      on_connect:
        - CREATE TABLE IF NOT EXISTS customers (id integer PRIMARY KEY, name text, country text)
        - INSERT OR IGNORE INTO customers VALUES (1, 'Ada', 'GB'), (2, 'Grace', 'US')
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}"}
  customer:
    type: LookupRecord
    properties:
      reader: {format: csv, fields: {customer_id: int, sku: string}}
      writer: {format: jsonl}
      service: shop
      table: customers
      key: ${.customer_id}
      column: id
      add: [name, country]
  product:
    type: LookupRecord
    properties:
      reader: {format: jsonl}
      writer: {format: jsonl}
      url: "#{catalogue}/products/${.sku}"
      row: $.data
      row_fields: {price: decimal}
      add: [price]
      # Prices change seldom, and the API has a rate limit.
      cache: {max_age: 10m}
  save:
    type: PutFile
    properties: {directory: "#{output}/orders", filename: "${filename}.jsonl"}
  unknown:
    type: PutFile
    properties: {directory: "#{output}/unknown", filename: "${uuid}.jsonl"}
connections:
  - {from: read, to: customer}
  - {from: customer, to: product}
  - {from: product, to: save}
  - {from: customer.unmatched, to: unknown}
  - {from: product.unmatched, to: unknown}
