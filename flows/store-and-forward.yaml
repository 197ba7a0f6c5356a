# yaml-language-server: $schema=../schemas/flow.schema.json
version: 1
name: store-and-forward
description: >-
  Takes readings from a plant's MQTT broker and forwards them to a central one. While the link is
  down they wait on disk, in order, for up to a week.
parameters:
  site: {type: string, default: plant-7}
  local: {type: string, description: "The plant's broker, such as mqtt://localhost:1883"}
  central: {type: string, description: The central broker}
services:
  local: {type: Mqtt, properties: {url: "#{local}"}}
  central: {type: Mqtt, properties: {url: "#{central}"}}
processors:
  receive:
    type: ConsumeMQTT
    properties: {service: local, topics: ["sensors/#"]}
  check:
    type: EvaluateJsonPath
    properties:
      attributes: {value: $.value}
    provides: {value: decimal}
  forward:
    type: PublishMQTT
    properties: {service: central, topic: "sites/#{site}/${mqtt.topic}"}
connections:
  - {from: receive, to: check, type: {content: json}}
  - from: check
    to: forward
    back_pressure: {count: 100000000, size: 20 GiB}
    expire_after: 7d
