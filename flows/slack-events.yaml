# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: slack-events
description: >-
  Takes Slack's signed events and appends them to a file. It answers the challenge with which Slack
  verifies a new address, and acknowledges an event without waiting for the file.
parameters:
  address: {type: string, default: "127.0.0.1:8080"}
  secret: {type: secret, env: SLACK_SIGNING_SECRET, description: The app's signing secret}
  output: {type: path, default: out/slack}
processors:
  listen:
    type: ListenHTTP
    properties:
      address: "#{address}"
      path: /slack
      signature: {scheme: slack, secret: "#{secret}", tolerance: 5m}
      reply: true
      reply_timeout: 3s
      max_size: 1 MB
  acknowledge:
    type: TransformJson
    properties:
      program: 'if .type == "url_verification" then {challenge} else {ok: true} end'
  answer: {type: RespondHTTP}
  compact:
    type: TransformJson
    properties: {program: "."}
  save:
    type: PutFile
    properties: {directory: "#{output}", filename: events.jsonl, if_exists: append, terminator: "\n"}
connections:
  - {from: listen, to: acknowledge}
  - {from: acknowledge, to: answer}
  - {from: listen, to: compact}
  - {from: compact, to: save}
