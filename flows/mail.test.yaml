# yaml-language-server: $schema=../schemas/test.schema.json
flow: mail.yaml
tests:
  - name: a mail is decoded, and filed by its sender and day
    given:
      read:
        - file: data/mail/order.eml
    expect:
      save:
        - attributes: {sender: office@lindner.example, day: 2026-03-02}
          content: |
            Zwölf Stück, bitte.

  - name: an exception or a broken promise fails that mail alone
    given:
      read:
        - content: "From: a@b.example\nContent-Type: text/html\n\n<p>Hello</p>"
        - content: "From: a@b.example\n\nNo date"
        - file: data/mail/order.eml
    expect:
      parse.failure:
        - error: "ValueError: the mail has no plain text"
        - error: "`day` is missing"
      save:
        - attributes: {day: 2026-03-02}
