# yaml-language-server: $schema=../schemas/test.schema.json
flow: slack-events.yaml
tests:
  - name: a challenge is sent back
    given:
      listen:
        - json: {type: url_verification, challenge: c-1}
    expect:
      answer:
        - json: {challenge: c-1}

  - name: an event is acknowledged and saved
    given:
      listen:
        - json: {type: event_callback, event: {type: app_mention}}
    expect:
      answer.success:
        - attributes: {http.response.status: 200}
          json: {ok: true}
      save:
        - content: '{"type":"event_callback","event":{"type":"app_mention"}}'
