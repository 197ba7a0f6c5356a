# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: webhook
description: >-
  Takes signed webhooks and appends each to its event's file of JSON Lines. A delivery that the
  sender repeats is kept once.
parameters:
  address: {type: string, default: "127.0.0.1:8080"}
  secret: {type: secret, env: WEBHOOK_SECRET, description: The key that the sender signs with}
  output: {type: path, default: out/webhook}
processors:
  listen:
    type: ListenHTTP
    properties:
      address: "#{address}"
      path: /hooks
      signature: {secret: "#{secret}", header: X-Hub-Signature-256, prefix: sha256=}
      headers: {event: X-GitHub-Event, delivery: X-GitHub-Delivery}
      max_size: 25 MB
    provides: {event: string, delivery: string}
  once:
    type: DetectDuplicate
    properties: {key: "${delivery}", max_age: 7d}
    drop: [duplicate]
  compact:
    type: TransformJson
    properties: {program: "."}
  save:
    type: PutFile
    properties:
      directory: "#{output}"
      filename: "${event}.jsonl"
      if_exists: append
      terminator: "\n"
connections:
  - {from: listen, to: once, type: {content: json}}
  - {from: once.non-duplicate, to: compact}
  - {from: compact, to: save}
