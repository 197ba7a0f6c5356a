# yaml-language-server: $schema=../schemas/test.schema.json
flow: webhook.yaml
tests:
  - name: a delivery becomes one line, and its repeat none
    given:
      listen:
        - attributes: {event: push, delivery: d-1}
          content: |
            {
              "ref": "main"
            }
        - attributes: {event: push, delivery: d-1}
          json: {ref: main}
    expect:
      save:
        - attributes: {event: push}
          content: '{"ref":"main"}'

  - name: a body that is not JSON is a dead letter
    given:
      listen:
        - attributes: {event: push, delivery: d-2}
          content: ref=main
    expect:
      compact.failure:
        - attributes: {delivery: d-2}
      save: []
