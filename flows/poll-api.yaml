# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: poll-api
description: >-
  Follows an API's feed of events page by page, and posts each failed payment to a chat's webhook.
  The API may list the newest event first or last.
parameters:
  api: {type: string, description: "The API, such as https://api.example.com/v1"}
  token: {type: secret, env: API_TOKEN}
  hook: {type: secret, env: HOOK_URL, description: The webhook's whole URL}
processors:
  poll:
    type: PollHTTP
    schedule: {every: 30s}
    properties:
      url: "#{api}/events?limit=100"
      token: "#{token}"
      pages:
        cursor: {path: "$.data[*].id", parameter: after, more: $.has_more}
      items: "$.data[*]"
      id: $.id
  split:
    type: SplitText
    properties: {lines: 1}
  extract:
    type: EvaluateJsonPath
    properties:
      attributes: {event.id: $.id, event.type: $.type}
    provides: {event.id: string, event.type: string}
  route:
    type: RouteOnAttribute
    properties:
      routes: {failed: "${event.type:equals('payment.failed')}"}
    drop: [unmatched]
  notify:
    type: InvokeHTTP
    retry: {attempts: 20}
    properties:
      method: POST
      url: "#{hook}"
      headers: {Content-Type: application/json}
      idempotency_key: "${event.id}"
connections:
  - {from: poll, to: split}
  - {from: split, to: extract}
  - {from: extract, to: route}
  - {from: route.failed, to: notify}
