# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: copy-rows
description: Copies the new and changed rows of a table to another database, with the time of each copy.
parameters:
  output: {type: path, default: out/copy-rows}
services:
  live:
    type: Database
    properties:
      url: "sqlite:#{output}/live.db"
      # This stands in for the application that owns the table.
      on_connect:
        - >-
          CREATE TABLE IF NOT EXISTS orders
          (id integer PRIMARY KEY, status text, total text, updated_at text)
        - >-
          INSERT OR IGNORE INTO orders VALUES
          (1, 'paid', '249.90', '2026-03-02T08:14:00.000001Z'),
          (2, 'open', '17.10', '2026-03-02T08:14:00.000001Z'),
          (3, 'paid', '1249.00', '2026-03-02T09:30:12.500000Z')
  copy:
    type: Database
    properties:
      url: "sqlite:#{output}/copy.db"
      on_connect: >-
        CREATE TABLE IF NOT EXISTS orders
        (id integer PRIMARY KEY, status text, total text, updated_at text, copied_at text)
processors:
  read:
    type: QueryDatabaseTable
    schedule: {every: 10s}
    properties:
      service: live
      table: orders
      cursor: updated_at
      writer: {format: jsonl}
  stamp:
    type: UpdateRecord
    properties:
      reader: {format: jsonl}
      writer: {format: jsonl}
      set: {copied_at: "${now()}"}
  write:
    type: PutDatabaseRecord
    properties:
      service: copy
      reader: {format: jsonl, fields: {id: int}}
      table: orders
      mode: upsert
connections:
  - {from: read, to: stamp}
  - {from: stamp, to: write}
