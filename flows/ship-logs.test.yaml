# yaml-language-server: $schema=../schemas/test.schema.json
flow: ship-logs.yaml
tests:
  - name: an entry keeps its stack trace
    given:
      tail:
        - content: "2026-03-02T09:14:09Z ERROR order failed\n  at charge (payment.js:41)"
          attributes: {filename: checkout.log}
    expect:
      merge:
        - json:
            time: 2026-03-02T09:14:09Z
            source: checkout.log
            alarming: true
            message: "order failed\n  at charge (payment.js:41)"

  - name: files and syslog of one day share an archive
    given:
      tail:
        - content: 2026-03-02T09:14:07Z INFO order paid
      listen:
        - attributes: {syslog.timestamp: 2026-03-02T10:00:00Z, syslog.severity: 6, syslog.protocol: udp}
    expect:
      save:
        - attributes: {day: 2026-03-02, merge.count: 2}

  - name: a line with no time is kept
    given:
      tail:
        - content: starting up
        - content: yesterday INFO order paid
    expect:
      save: []
      parse.unmatched:
        - content: starting up
      parse.failure:
        - content: yesterday INFO order paid
