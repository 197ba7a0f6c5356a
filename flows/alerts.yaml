# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: alerts
description: >-
  Files each order that has a total. If an order is refused, or a step stays stuck for ten minutes,
  it writes a line to a log and tells a chat channel.
parameters:
  input: {type: path, default: data/orders}
  output: {type: path, default: out/alerts}
  chat: {type: string, default: "http://127.0.0.1:8082/hooks/orders"}
on_failure: {to: log, stuck_after: 10m}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.json"}
  split:
    type: SplitJson
    properties: {path: "$.orders[*]"}
  extract:
    type: EvaluateJsonPath
    properties:
      attributes: {total: $.total}
    provides: {total: decimal}
  save:
    type: PutFile
    properties: {directory: "#{output}/orders", filename: "${uuid}.json"}
  log:
    type: PutFile
    properties:
      directory: "#{output}"
      filename: "${notice.kind}.jsonl"
      if_exists: append
      terminator: "\n"
  tell:
    type: InvokeHTTP
    properties: {method: POST, url: "#{chat}"}
connections:
  - {from: read, to: split}
  - {from: split, to: extract}
  - {from: extract, to: save}
  - {from: log, to: tell}
