# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: payments
description: Pairs invoices with the bank's payments, whichever comes first, and lists what stays open.
parameters:
  input: {type: path, default: data/payments}
  output: {type: path, default: out/payments}
processors:
  invoices: {type: GetFile, properties: {directory: "#{input}", glob: "invoices*.jsonl"}}
  bank: {type: GetFile, properties: {directory: "#{input}", glob: "bank*.csv"}}
  match:
    type: JoinRecord
    properties:
      reader: {format: jsonl, fields: {invoice: int, due: decimal}}
      right_reader: {format: csv, fields: {reference: "int?", amount: decimal}}
      writer: {format: jsonl}
      key: [invoice]
      right_key: [reference]
      within: 30d
  shape:
    type: UpdateRecord
    properties:
      reader: {format: jsonl}
      writer: {format: jsonl}
      set: {in_full: "${.right.amount:ge(${.left.due})}"}
  paid: {type: PutFile, properties: {directory: "#{output}", filename: paid.jsonl, if_exists: append}}
  open: {type: PutFile, properties: {directory: "#{output}", filename: open.jsonl, if_exists: append}}
connections:
  - {from: invoices, to: match.left}
  - {from: bank, to: match.right}
  - {from: match, to: shape}
  - {from: shape, to: paid}
  - {from: match.unmatched_left, to: open}
