# yaml-language-server: $schema=../schemas/test.schema.json
flow: alerts.yaml
tests:
  - name: a good order causes no notice
    given:
      read:
        - json: {orders: [{total: 150}]}
    expect:
      save: [{json: {total: 150}}]
      log: []

  - name: an order with no total stays as a dead letter, and the channel hears of it
    given:
      read:
        - attributes: {filename: monday.json}
          json: {orders: [{}]}
    mock:
      tell: [{}]
    expect:
      extract.failure: [{json: {}}]
      tell:
        - attributes:
            notice.kind: dead_letter
            notice.queue: alerts/extract.failure
            notice.filename: monday.json
            notice.reason: "`total` is missing, so `provides` is not met"

  - name: a stuck step is logged, and the channel hears of it
    given:
      on_failure:
        - attributes: {notice.kind: stuck, notice.step: save}
    mock:
      tell: [{}]
    expect:
      tell: [{attributes: {notice.kind: stuck, notice.step: save}}]
