# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: pair-orders
description: Pairs each order with its payment, on several engines. Both go to the engine that has their order's id.
parameters:
  input: {type: path, default: data/orders-and-payments}
  output: {type: path, default: out/pair-orders}
  broker: {type: string, description: "The NATS server, such as nats://localhost:4222"}
services:
  bus: {type: Nats, properties: {url: "#{broker}"}}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.jsonl"}
  split: {type: SplitText, properties: {skip_blank: true}}
  extract:
    type: EvaluateJsonPath
    properties:
      attributes: {order: $.order}
    provides: {order: int}
  pair:
    type: MergeContent
    properties: {by: [order], separator: "\n", max_count: 2, max_age: 1h}
  sort:
    type: RouteOnAttribute
    properties:
      routes: {paired: "${merge.reason:equals('max_count')}"}
  save:
    type: PutFile
    properties: {directory: "#{output}", filename: paired.jsonl, if_exists: append, terminator: "\n"}
  review:
    type: PutFile
    properties: {directory: "#{output}", filename: alone.jsonl, if_exists: append, terminator: "\n"}
connections:
  - {from: read, to: split}
  - {from: split, to: extract}
  - {from: extract, to: pair, via: bus, by: [order]}
  - {from: pair, to: sort}
  - {from: sort.paired, to: save}
  - {from: sort.unmatched, to: review}
