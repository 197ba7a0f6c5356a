# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: quote
description: >-
  Prices an order such as {"sku": "A-1", "qty": 3}, keeps the quote, and answers with it. The client
  gets 201 only once the quote is in its file, and 400 with the reason for a bad order.
parameters:
  address: {type: string, default: "127.0.0.1:8080"}
  output: {type: path, default: out/quote}
processors:
  listen:
    type: ListenHTTP
    properties: {address: "#{address}", path: /quotes, methods: [POST], reply: true, max_size: 1 MB}
  check:
    type: ValidateJson
    properties:
      schema:
        type: object
        required: [sku, qty]
        properties: {sku: {type: string}, qty: {type: integer, minimum: 1, maximum: 1000}}
  price:
    type: TransformJson
    properties:
      program: "{sku, qty, cents: (.qty * (if .qty >= 10 then 450 else 500 end))}"
  save:
    type: PutFile
    properties: {directory: "#{output}", filename: quotes.jsonl, if_exists: append, terminator: "\n"}
  answer:
    type: RespondHTTP
    properties: {status: 201}
  explain:
    type: AttributesToJson
    properties: {attributes: [error.message]}
  refuse:
    type: RespondHTTP
    properties: {status: 400}
connections:
  - {from: listen, to: check}
  - {from: check.valid, to: price}
  - {from: price, to: save}
  - {from: save, to: answer}
  - {from: check.invalid, to: explain}
  - {from: check.failure, to: explain}
  - {from: explain, to: refuse}
