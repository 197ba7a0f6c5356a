# yaml-language-server: $schema=../schemas/test.schema.json
flow: store-and-forward.yaml
parameters: {local: "mqtt://plant.example", central: "mqtt://central.example"}
tests:
  - name: readings are forwarded in order and unchanged
    given:
      receive:
        - {content: '{"value": 21.50}', attributes: {mqtt.topic: sensors/boiler}}
        - {content: '{"value": -3}', attributes: {mqtt.topic: sensors/yard}}
    expect:
      forward.success:
        - {content: '{"value": 21.50}', attributes: {mqtt.topic: sensors/boiler}}
        - {content: '{"value": -3}', attributes: {mqtt.topic: sensors/yard}}

  - name: a reading that is not a number stays at the plant as a dead letter
    given:
      receive:
        - {json: {value: offline}, attributes: {mqtt.topic: sensors/boiler}}
    expect:
      check.failure:
        - error: '`value` is "offline"'
      forward: []

  - name: a wildcard is never published
    given:
      receive:
        - {json: {value: 1}, attributes: {mqtt.topic: "sensors/#"}}
    expect:
      forward.failure:
        - error: are wildcards
