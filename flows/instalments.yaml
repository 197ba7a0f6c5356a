# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: instalments
description: A Python function cuts each invoice into monthly instalments that add up to the cent.
parameters:
  input: {type: path, default: data/invoices}
  output: {type: path, default: out/instalments}
  first_due: {type: int, default: 14, description: The days from an invoice to its first instalment.}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.csv"}
  plan:
    type: ExecutePython
    properties:
      file: instalments.py
      env: {FIRST_DUE: "#{first_due}"}
      reader: {format: csv, fields: {issued: date, total: decimal, months: int}}
      writer: {format: csv, fields: {invoice: string, due: date, amount: "decimal(12,2)"}}
  save:
    type: PutFile
    properties: {directory: "#{output}"}
  reject:
    type: PutFile
    properties: {directory: "#{output}", filename: rejects.jsonl, if_exists: append}
connections:
  - {from: read, to: plan}
  - {from: plan, to: save}
  - {from: plan.invalid, to: reject}
