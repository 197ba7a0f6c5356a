# yaml-language-server: $schema=../schemas/test.schema.json
flow: poll-api.yaml
tests:
  - name: only a failed payment is posted
    parameters: &parameters {api: "https://api.example.com/v1"}
    given:
      poll:
        - content: |
            {"id": "e1", "type": "payment.made"}
            {"id": "e2", "type": "payment.failed"}
    mock:
      notify: [{content: ok}]
    expect:
      notify:
        - json: {id: e2, type: payment.failed}

  - name: a post that is refused is kept with its status
    parameters: *parameters
    given:
      poll:
        - json: {id: e3, type: payment.failed}
    mock:
      notify: [{error: no such channel, attributes: {invokehttp.status.code: 404}}]
    expect:
      notify.failure:
        - attributes: {event.id: e3, invokehttp.status.code: 404}
