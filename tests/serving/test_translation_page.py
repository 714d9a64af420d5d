"""The translation page, in a browser of a phone's width."""

import json
import os

import httpx
import pytest
from selenium.webdriver import ActionChains, Keys
from support import wait_until

import fedmt
from fedmt.corpus.demo import generate_demo_pairs

SOURCES = [source for source, _ in generate_demo_pairs("target")[:2]]
API_KEY = "a-key-of-sixteen-characters"
HTML_INJECTION = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(start_server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("corrections")
    with start_server(
        "--corrections", directory, environment=os.environ | {"FEDMT_API_KEY": API_KEY}
    ) as server:
        server.corrections_file = directory / "corrections.run-eng.jsonl"
        yield server


@pytest.fixture
def page(browser, server):
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride",
        {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": True},
    )
    browser.get(server.url)
    wait_until(lambda: browser.find_element("id", "key").is_displayed(), 30)
    browser.find_element("id", "key").send_keys(API_KEY)
    return browser


def wait_for_text(page, selector, text):
    wait_until(lambda: text in page.find_element("css selector", selector).text, 30)


def tab_until(page, selector):
    for _ in range(20):
        ActionChains(page).send_keys(Keys.TAB).perform()
        if page.execute_script("return document.activeElement.matches(arguments[0])", selector):
            return page.switch_to.active_element
    raise AssertionError(f"Tab does not reach {selector}")


def test_translating_and_correcting_by_keyboard(page, server, served_runs):
    text = f"{SOURCES[0]} {HTML_INJECTION}\nXqz wvvq zzkx qqjw."
    (expected,) = fedmt.load_translator(served_runs[0]).translate_texts([text], None, 3)
    assert page.find_element("id", "direction").text.splitlines()[0] == "Rundi (Ikirundi) → English"
    tab_until(page, "#source").send_keys(text, Keys.CONTROL, Keys.ENTER)
    wait_for_text(page, "#status", "Translated.")
    assert page.find_element("id", "result").text == expected.text
    assert HTML_INJECTION in expected.text and not page.find_elements("tag name", "img")
    unsure = [sentence.variants[0] for sentence in expected.sentences if sentence.result.is_unsure]
    assert unsure and [mark.text for mark in page.find_elements("tag name", "mark")] == unsure

    tab_until(page, ".alternatives button").send_keys(Keys.ENTER)
    assert page.find_element("id", "result").text.startswith(expected.sentences[0].variants[1])
    page.switch_to.active_element.send_keys(Keys.END, " Edited.")
    tab_until(page, ".save").send_keys(Keys.ENTER)
    wait_for_text(page, ".saved", "Saved")
    correction = f"{expected.sentences[0].variants[1]} Edited."
    assert json.loads(server.corrections_file.read_text()) == {"run": SOURCES[0], "eng": correction}

    assert page.execute_script("return document.documentElement.scrollWidth") <= 320
    urls = page.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert urls and all(url.startswith(server.url) for url in urls) and not page.get_log("browser")


def test_a_dropped_table_is_translated_after_its_column_is_chosen(page, served_runs):
    page.execute_script(
        """const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([arguments[0]], "list.csv"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));""",
        f"id,text\n1,{SOURCES[1]}\n",
    )
    page.switch_to.active_element.send_keys(Keys.ENTER)
    wait_for_text(page, "#status", "2 'text'")
    page.switch_to.active_element.send_keys("text", Keys.ENTER)
    wait_for_text(page, "#download", "list.csv")
    download = httpx.get(page.switch_to.active_element.get_attribute("href"), trust_env=False)
    assert download.text == f"id,text\n1,{fedmt.load_translator(served_runs[0]).translate(SOURCES)[1]}\n"
