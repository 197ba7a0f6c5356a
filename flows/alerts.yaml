# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: alerts
description: >-
  Posts each JSON file of a folder to an API. If a file is refused, or the API stays down for ten
  minutes, it writes a line to a log and tells a chat channel.
parameters:
  input: {type: path, default: data/alerts}
  output: {type: path, default: out/alerts}
  api: {type: string, default: "http://127.0.0.1:8081/orders"}
  chat: {type: string, default: "http://127.0.0.1:8082/hooks/orders"}
on_failure: {to: log, stuck_after: 10m}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.json"}
  compact:
    type: TransformJson
    properties: {program: "."}
  send:
    type: InvokeHTTP
    properties: {method: POST, url: "#{api}"}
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
  - {from: read, to: compact, type: {content: json}}
  - {from: compact, to: send}
  - {from: log, to: tell}
