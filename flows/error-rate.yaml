# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: error-rate
description: >-
  Writes an alert for each service that logs more than `limit` errors within a minute. A window starts
  every 30 seconds, so two bursts on either side of a full minute are counted together.
parameters:
  input: {type: path, default: data/errors}
  output: {type: path, default: out/error-rate}
  limit: {type: int, default: 3}
processors:
  read:
    type: GetFile
    properties: {directory: "#{input}", glob: "*.jsonl"}
  count:
    type: AggregateRecord
    properties:
      reader: {format: jsonl, fields: {at: timestamp}}
      writer: {format: jsonl}
      by: [service]
      window: {time: at, size: 1m, slide: 30s, lateness: 10s}
      values: {errors: count, users: {distinct: user}, latest: {last: message}}
  judge:
    type: RouteRecord
    properties:
      reader: {format: jsonl}
      writer: {format: jsonl}
      routes: {alert: "${.errors:gt(#{limit})}"}
    drop: [unmatched]
  save:
    type: PutFile
    properties: {directory: "#{output}", filename: alerts.jsonl, if_exists: append}
connections:
  - {from: read, to: count}
  - {from: count, to: judge}
  - {from: judge.alert, to: save}
