# yaml-language-server: $schema=../schemas/test.schema.json
flow: alerts.yaml
tests:
  - name: a good file causes no notice
    given:
      read:
        - json: {order: 1}
    mock:
      send: [{}]
    expect:
      send: [{json: {order: 1}}]
      log: []

  - name: a file that the API refuses stays as a dead letter, and the channel hears of it
    given:
      read:
        - attributes: {filename: order-2.json}
          json: {order: 2}
    mock:
      send: [{error: 422 Unprocessable Entity}]
      tell: [{}]
    expect:
      send.failure: [{json: {order: 2}}]
      tell:
        - attributes:
            notice.kind: dead_letter
            notice.queue: alerts/send.failure
            notice.text: 'alerts/send made a dead letter: 422 Unprocessable Entity (in "order-2.json")'

  - name: a stuck step is logged, and the channel hears of it
    given:
      on_failure:
        - attributes: {notice.kind: stuck, notice.step: send}
    mock:
      tell: [{}]
    expect:
      tell: [{attributes: {notice.kind: stuck, notice.step: send}}]
