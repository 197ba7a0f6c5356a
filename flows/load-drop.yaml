# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: load-drop
description: Upserts each CSV file of a folder into a table, and sets aside the rows that the table refuses.
parameters:
  input: {type: path, default: data/stock}
  output: {type: path, default: out/load-drop}
services:
  shop:
    type: Database
    properties:
      # For a server: postgres://loader@db.example.com/shop, and `password` from a secret.
      url: "sqlite:#{output}/shop.db"
      on_connect: |
        CREATE TABLE IF NOT EXISTS stock (
          sku text PRIMARY KEY CHECK (sku NOT LIKE '%total%'),
          name text NOT NULL,
          on_hand integer NOT NULL CHECK (on_hand >= 0),
          price text -- SQLite has no exact decimals
        )
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.csv"}
  load:
    type: PutDatabaseRecord
    properties:
      service: shop
      # Each of these needs a value, so a row of sums, which has no name, is set aside.
      reader: {format: csv, fields: {SKU: string, Name: string, On hand: int, Price: decimal}}
      table: stock
      mode: upsert
      # A column that someone added to the file, such as their remarks, is not loaded.
      other_fields: ignore
  name:
    type: UpdateAttribute
    description: A file that is sent again under its name keeps the rejects of each time.
    properties:
      set:
        filename: "${filename:substringBeforeLast('.')}.${UUID()}.jsonl"
  reject:
    type: PutFile
    properties: {directory: "#{output}/rejects"}
connections:
  - {from: read, to: load}
  - {from: load.invalid, to: name}
  - {from: name, to: reject}
