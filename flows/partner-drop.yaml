# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: partner-drop
description: Validates the orders that a partner saves from Excel, sets rejects aside, and files the rest by day.
parameters:
  input: {type: path, default: data/partner}
  output: {type: path, default: out/partner}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.csv"}
  validate:
    type: ValidateRecord
    properties:
      reader:
        format: csv
        decimal_comma: true
        thousands: "."
        date_patterns: ["dd.MM.yyyy HH:mm"]
        time_zone: Europe/Berlin
        fields:
          Order: string
          Placed: timestamp
          Customer: string
          Postcode: string
          Quantity: int
          Amount: decimal
          Status: [open, paid, shipped]
      writer:
        format: jsonl
        # A column that the partner adds, such as their remarks, is not filed.
        columns: [Order, Placed, Customer, Postcode, Quantity, Amount, Status]
      rules:
        something is ordered: "${.Quantity:gt(0)}"
        the postcode has five digits: "${.Postcode:matches('[0-9]{5}')}"
  by_day:
    type: PartitionRecord
    properties:
      reader: {format: jsonl}
      writer: {format: csv}
      by:
        day: "${.Placed:format('yyyy-MM-dd', 'Europe/Berlin')}"
  save:
    type: PutFile
    properties: {directory: "#{output}/${day}"}
  reject:
    type: PutFile
    properties:
      directory: "#{output}/rejects"
      filename: "${filename:substringBeforeLast('.')}.jsonl"
connections:
  - {from: read, to: validate}
  - {from: validate, to: by_day}
  - {from: validate.invalid, to: reject}
  - {from: by_day, to: save}
