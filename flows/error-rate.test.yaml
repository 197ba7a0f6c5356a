# yaml-language-server: $schema=../schemas/test.schema.json
flow: error-rate.yaml
tests:
  - name: two bursts on either side of a full minute cause one alert
    given:
      read:
        - file: data/errors/morning.jsonl
    expect:
      save:
        - json:
            service: checkout
            window_start: "2026-03-02T09:00:30Z"
            window_end: "2026-03-02T09:01:30Z"
            errors: 4
            users: 3
            latest: gateway timed out

  - name: an error that comes after its window has closed is a dead letter
    given:
      read:
        - json: {at: "2026-03-02T09:00:50Z", service: search}
        - json: {at: "2026-03-02T09:03:00Z", service: search}
        - json: {at: "2026-03-02T09:00:55Z", service: search}
    expect:
      save: []
      count.late: [{error: the record is late}]
