"""Usage: browser.py CHROMIUM LINK SCENE

Run in the folder of an engine on that scene's flow in mod.rs. Fails unless the page does what is
asked. With SCREENSHOT in the environment, it saves a picture of the page there at the end.
"""

import json
import os
import sys
from pathlib import Path

from playwright.sync_api import Locator, Page, expect, sync_playwright

# Only a test that is failing waits this long.
PATIENCE_MS = 90_000
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
NAME = "<img src=x onerror=alert(1)>.json"
CONTENT = json.dumps({"sum": 12, "note": "<script>alert(2)</script><b>bold</b>"})


def save(path: str, content: bytes) -> None:
    Path(".new").write_bytes(content)
    Path(".new").rename(path)


def edit_flow(old: str, new: str) -> None:
    save("flow.yaml", Path("flow.yaml").read_text().replace(old, new).encode())


def panel(page: Page) -> Locator:
    return page.get_by_label("Details")


def button(page: Page, name: str) -> Locator:
    return page.get_by_role("button", name=name, exact=True)


def unlock(page: Page, link: str) -> None:
    page.goto(link.split("#")[0])
    page.get_by_label("Token").fill("not-the-token-at-all")
    button(page, "Open").click()
    expect(page.get_by_text("did not take that token")).to_be_visible()
    page.goto(link)
    expect(page.locator(".node")).to_have_count(5)
    assert "token" not in page.url


def see_back_pressure_and_types_by_keyboard(page: Page) -> None:
    maker = page.locator(".node", has_text="make")
    expect(maker).to_contain_text("blocked")
    expect(page.locator(".label", has_text="5 queued")).to_contain_text("full")
    page.get_by_label("Graph").focus()
    edge = page.get_by_title("extract.success → save")
    for _ in range(8):
        page.keyboard.press("Tab")
        if edge.evaluate("it => it === document.activeElement"):
            break
    page.keyboard.press("Enter")
    expect(panel(page).get_by_role("row", name="total decimal extract")).to_be_visible()
    expect(panel(page)).to_be_focused()
    page.keyboard.press("Escape")
    expect(edge).to_be_focused()


def open_dead_letter(page: Page, name: str) -> None:
    page.get_by_role("navigation").get_by_role("link", name="extract 1 dead").click()
    panel(page).get_by_role("link", name=name).click()
    expect(panel(page).get_by_role("heading", name=name)).to_be_visible()


def read_and_delete_bytes(page: Page) -> None:
    save("in/noise", b"\xff\x00ab")
    open_dead_letter(page, "noise")
    expect(page.get_by_role("region", name="Content")).to_contain_text("ff 00 61 62")
    with page.expect_download() as download:
        button(page, "Download").click()
    assert download.value.path().read_bytes() == b"\xff\x00ab"
    button(page, "Delete…").click()
    page.keyboard.press("Enter")
    page.reload()
    button(page, "Delete…").click()
    button(page, "Delete").click()
    expect(page.get_by_text("Deleted 1 FlowFile.")).to_be_visible()
    expect(page.get_by_role("link", name="1 dead")).to_have_count(0)


def mend_and_requeue(page: Page) -> None:
    save(f"in/{NAME}", CONTENT.encode())
    open_dead_letter(page, NAME)
    expect(page.get_by_role("region", name="Content")).to_have_text(CONTENT)
    expect(panel(page).get_by_role("row", name="error.message")).to_contain_text("total")
    expect(panel(page).get_by_role("cell", name=NAME, exact=True)).to_be_visible()
    expect(panel(page).locator("img, script, b")).to_have_count(0)

    edit_flow("total: $.total", "totl: $.sum")
    expect(page.get_by_text("flow.yaml was rejected")).to_be_visible()
    expect(page.locator("#findings")).to_contain_text("flow.yaml:")
    edit_flow("totl", "total")
    expect(page.get_by_text("was rejected")).to_have_count(0)
    button(page, "Requeue").click()
    expect(page.get_by_text("Requeued 1 FlowFile")).to_be_visible()
    expect_saved(page, 1)


def expect_saved(page: Page, count: int) -> None:
    page.locator(".node", has_text="save").click()
    successes = panel(page).get_by_role("table").last.get_by_role("row", name="success")
    expect(successes.get_by_role("cell").last).to_have_text(str(count))


def trace_and_replay(page: Page) -> None:
    page.get_by_label("Find a FlowFile").fill(NAME)
    page.keyboard.press("Enter")
    events = ["received", "failed", "requeued", "modified", "sent"]
    expect(panel(page).locator(".steps > li")).to_contain_text(events)
    expect(panel(page).locator("img, script")).to_have_count(0)
    Path("out", NAME).unlink()
    panel(page).get_by_role("button", name="from t/extract").first.click()
    button(page, "Replay").click()
    expect(page.get_by_text("Replayed as")).to_be_visible()
    expect(panel(page).locator(".asked")).to_contain_text("replayed")
    expect_saved(page, 2)


def tour(page: Page, link: str) -> None:
    unlock(page, link)
    see_back_pressure_and_types_by_keyboard(page)
    read_and_delete_bytes(page)
    mend_and_requeue(page)
    trace_and_replay(page)


def sidebar_link(page: Page, name: str) -> Locator:
    return page.get_by_role("navigation").get_by_role("link", name=name)


def let_fail(page: Page, names: list[str], content: str, dead: int) -> None:
    for name in names:
        save(f"in/{name}", content.encode())
    expect(sidebar_link(page, f"extract {dead} dead")).to_be_visible()


def counts(page: Page, link: str) -> None:
    page.goto(link)
    let_fail(page, ["a", "b0"], CONTENT, 2)
    sidebar_link(page, "extract 2 dead").click()
    page.get_by_label("Filter").fill("${filename:startsWith('b')}")
    button(page, "List").click()
    button(page, "Delete matches…").click()
    expect(page.get_by_role("dialog")).to_contain_text("deletes 1 FlowFile matching")
    let_fail(page, ["b1", "b2", "b3"], CONTENT, 5)
    button(page, "Delete").click()
    expect(page.get_by_text("Deleted 1 FlowFile.")).to_be_visible()
    expect(panel(page).locator(".items li")).to_have_count(3)

    edit_flow("$.total", "$.sum")
    edit_flow("processors:", "description: mended\nprocessors:")
    expect(page.locator("#title")).to_contain_text("mended")
    page.get_by_label("Filter").fill("${filename:startsWith('b')}")
    button(page, "List").click()
    button(page, "Requeue matches…").click()
    expect(page.get_by_role("dialog")).to_contain_text("sends 3 FlowFiles matching")
    let_fail(page, ["b4"], "not JSON", 5)
    button(page, "Requeue").click()
    expect(page.get_by_text("Requeued 3 FlowFiles")).to_be_visible()
    expect_saved(page, 3)


def troubles(page: Page, link: str) -> None:
    page.goto(link + "&flow=old")
    expect(page.locator(".label", has_text="57 queued")).to_be_visible()
    Path("flows/old.yaml").unlink()
    sidebar_link(page, "57 parked").click()
    expect(panel(page)).to_contain_text("Nothing in a running flow takes from this queue")
    expect(panel(page).locator(".items li")).to_have_count(50)
    expect(page.get_by_role("navigation")).to_contain_text("127.0.0.1")

    lines = ["oops" if at == 25 else '{"n": 1}' for at in range(30)]
    save("in/pieces", "\n".join(lines).encode())
    sidebar_link(page, "parse 1 dead").click()
    page.get_by_label("Find a FlowFile").fill("pieces")
    page.keyboard.press("Enter")
    first = panel(page).locator(".relative").nth(1)
    expect(first.locator("summary").first).to_contain_text("failed · parse")
    expect(first.get_by_text("Now in")).to_be_visible()


def expect_open(page: Page, names: list[str]) -> None:
    expect(page.locator(".frame-title strong")).to_have_text(names)
    expect(page.locator(".frame")).to_have_count(len(names))


def open_and_close(page: Page) -> None:
    expect(page.locator(".node")).to_have_count(7)
    expect(page.get_by_title("Open bolt")).to_contain_text("2 dead")
    expect(page.get_by_title("Open acme")).to_contain_text("intake")
    expect(page.get_by_title("Open acme")).to_contain_text("2 queued")
    page.get_by_title("acme/note.success → save").click()
    expect(panel(page).get_by_role("heading", name="acme/note.success → save")).to_be_visible()
    expect(page.locator(".label[aria-current=true]")).to_contain_text("rows")
    expect_open(page, [])

    page.get_by_title("Open <i>c&d").click()
    expect_open(page, ["<i>c&d"])
    expect(page.locator("i")).to_have_count(0)
    expect(page.get_by_title("Close <i>c&d")).to_be_focused()
    page.keyboard.press("Enter")
    expect_open(page, [])
    page.get_by_title("Open acme").focus()
    page.keyboard.press("Space")
    expect_open(page, ["acme"])
    expect(page.get_by_title("Open acme/check")).to_be_visible()
    expect(page.locator(".node")).to_have_count(11)


def follow_links_inside(page: Page) -> None:
    sidebar_link(page, "bolt/check/parse 2 dead").click()
    expect_open(page, ["bolt", "check"])
    expect(page.locator(".node[aria-current=true]")).to_contain_text("parse")
    page.get_by_title("Close bolt", exact=True).click()
    expect_open(page, [])

    panel(page).locator(".items a").first.click()
    panel(page).get_by_role("link", name="Lineage").click()
    failed = panel(page).locator(".instance .instance")
    expect(failed.get_by_role("link", name="bolt/check/parse")).to_be_visible()
    page.get_by_label("Find a FlowFile").fill("partner=<i>c&d")
    page.keyboard.press("Enter")
    panel(page).locator(".items a").first.click()
    step = panel(page).get_by_role("link", name="<i>c&d/tag")
    expect(panel(page).locator(".instance").first).to_contain_text("5 steps")
    expect(step).to_be_hidden()
    panel(page).locator(".instance > summary").first.click()
    step.click()
    expect(page.locator(".node[aria-current=true]")).to_contain_text("tag")
    panel(page).get_by_role("link", name="<i>c&d", exact=True).click()
    expect(panel(page)).to_contain_text("Tags and checks")
    expect(panel(page).get_by_role("row")).to_have_count(6)


def instances(page: Page, link: str) -> None:
    page.goto(link)
    open_and_close(page)
    edit_flow("processors:", "description: edited\nprocessors:")
    expect(page.locator("#title")).to_contain_text("edited")
    expect_open(page, ["acme"])
    page.reload()
    expect_open(page, ["acme"])
    page.get_by_title("Close acme").click()
    expect_open(page, [])
    follow_links_inside(page)


def main(chromium: str, link: str, scene: str) -> None:
    expect.set_options(timeout=PATIENCE_MS)
    errors: list[str] = []
    requests: list[str] = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        scenes = {"tour": tour, "counts": counts, "troubles": troubles, "instances": instances}
        scenes[scene](page, link)
        if "SCREENSHOT" in os.environ:
            page.screenshot(path=os.environ["SCREENSHOT"])
    site, token = link.split("#token=")
    assert [it for it in errors if "401" not in it] == []
    assert [it for it in requests if not it.startswith(site) or token in it] == []


main(*sys.argv[1:])
