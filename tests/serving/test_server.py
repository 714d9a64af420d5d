"""`fedmt serve`, as a process on loopback."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from libretranslatepy import LibreTranslateAPI
from support import TINY

import fedmt
from fedmt.cli.main import main
from fedmt.corpus.demo import generate_demo_pairs

PAIRS = generate_demo_pairs("target")[:40]
SOURCES = [source for source, _ in PAIRS]
DIRECTION = {"source": "rn", "target": "en"}
API_KEY = "a-key-of-sixteen-characters"


@pytest.fixture(scope="module")
def expected(served_runs):
    return fedmt.load_translator(served_runs[0]).translate(SOURCES)


@pytest.fixture(scope="module")
def client(start_server):
    with start_server() as server, httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        yield client
    # Nothing is logged after the start, so no text is.
    assert server.result.stdout == server.result.stderr == ""


def post_text(client, q, **parameters):
    return client.post("/translate", json=DIRECTION | {"q": q} | parameters)


def test_a_third_party_client_works(client, expected):
    api = LibreTranslateAPI(str(client.base_url))
    assert api.languages(timeout=60) == [
        {"code": "rn", "name": "Rundi (Ikirundi)", "targets": ["en"]},
        {"code": "en", "name": "English", "targets": ["rn"]},
    ]
    for source, target in (("rn", "en"), ("run", "eng"), ("auto", "en-US")):
        assert api.translate(SOURCES[0], source, target, timeout=60) == expected[0]


def test_lists_lines_and_alternatives(client, expected):
    assert post_text(client, SOURCES[:3]).json()["translatedText"] == expected[:3]
    assert post_text(client, []).json()["translatedText"] == []
    assert post_text(client, "").json()["translatedText"] == ""
    assert (
        post_text(client, f" {SOURCES[0]}\r\n\n{SOURCES[1]}\n").json()["translatedText"]
        == f" {expected[0]}\r\n\n{expected[1]}\n"
    )
    single = post_text(client, SOURCES[0], alternatives=2, source="auto").json()
    assert len({single["translatedText"], *single["alternatives"]}) == 3
    assert single["detectedLanguage"]["language"] == "rn"
    assert post_text(client, SOURCES[:1], alternatives=2).json()["alternatives"] == [single["alternatives"]]


def test_html_keeps_its_markup(client, expected):
    template = "<p class=a>{}</p><script>run()</script><p>{} &lt;</p>"
    response = post_text(client, template.format(*SOURCES), format="html")
    assert response.json()["translatedText"] == template.format(*expected)


def test_concurrent_callers_get_their_own_translations(client, expected):
    with ThreadPoolExecutor(32) as pool:
        responses = list(pool.map(lambda source: post_text(client, source), SOURCES))
    assert [response.json()["translatedText"] for response in responses] == expected


def test_a_file_is_translated_and_downloaded_as_an_attachment(client, expected):
    file = ("../tëst.csv", f"id,text\n1,{SOURCES[0]}\n".encode())
    result = client.post("/translate_file", data=DIRECTION | {"column": "2"}, files={"file": file}).json()
    download = client.get(result["translatedFileUrl"])
    assert download.text.endswith(f"\n1,{expected[0]}\n")
    assert download.headers["content-disposition"] == "attachment; filename*=UTF-8''t%C3%ABst.en.csv"
    assert client.get("/download_file/guess").status_code == 404


def test_corrections_are_a_corpus_for_training(client, served_runs, tmp_path):
    for source, translation in PAIRS:
        response = client.post("/suggest", data=DIRECTION | {"q": source, "s": translation})
        assert response.json() == {"success": True}
    corrections = {"language": "run", "files": str(served_runs[0] / "corrections.run-eng.jsonl")}
    run = fedmt.train(TINY | {"clients": TINY["clients"] | {"fixes": corrections}}, out=tmp_path / "run")
    record = run.read_metadata().clients["fixes"]
    assert record.pairs > 30 and record.pairs + sum(record.dropped.values()) == len(PAIRS)


@pytest.mark.parametrize(
    ("path", "options", "status", "message"),
    [
        ("translate", {"json": DIRECTION}, 400, "missing q parameter"),
        ("translate", {"json": DIRECTION | {"q": "a", "target": "fr"}}, 400, "rn into fr is not supported"),
        ("translate", {"json": DIRECTION | {"q": "a", "format": "pdf"}}, 400, "format"),
        ("translate", {"json": DIRECTION | {"q": "a", "alternatives": 99}}, 400, "alternatives"),
        ("translate", {"json": DIRECTION | {"q": "a" * 50_001}}, 400, "limit is 50,000"),
        ("translate", {"json": DIRECTION | {"q": ["a"] * 1001}}, 400, "at most 1000"),
        ("translate", {"json": DIRECTION | {"q": "a" * 2**21}}, 413, "larger than 2 MiB"),
        ("translate", {"json": ["a"]}, 400, "not a JSON object"),
        ("translate", {"content": b"{", "headers": {"content-type": "application/json"}}, 400, "JSON"),
        ("translate", {"json": {}, "headers": {"host": "other.example"}}, 403, "host name"),
        ("suggest", {"json": {}, "headers": {"origin": "http://other.example"}}, 403, "other sites"),
        ("suggest", {"json": {}, "headers": {"origin": "http://127.0.0.1:1"}}, 403, "other sites"),
        ("suggest", {"json": {}, "headers": {"origin": "null"}}, 403, "other sites"),
        ("suggest", {"json": DIRECTION | {"q": "a", "s": " "}}, 400, "s: "),
        ("translate_file", {"data": DIRECTION}, 400, "missing file"),
        (
            "translate_file",
            {"data": DIRECTION, "files": {"file": ("a.pdf", b"a")}},
            400,
            "cannot be translated",
        ),
        (
            "translate_file",
            {"data": DIRECTION, "files": {"file": ("a.txt", b"a" * 11 * 2**20)}},
            413,
            "10 MiB",
        ),
    ],
)
def test_a_bad_request_gets_its_cause(client, path, options, status, message):
    response = client.post(f"/{path}", **options)
    assert response.status_code == status and message in response.json()["error"]


def test_a_server_with_a_key_requires_it(start_server, expected):
    options = {"environment": os.environ | {"FEDMT_API_KEY": API_KEY}}
    with (
        start_server("--allow-host", "translate.example", **options) as server,
        httpx.Client(
            base_url=server.url, headers={"host": "translate.example"}, trust_env=False, timeout=60
        ) as client,
    ):
        for path in ("/translate", "/translate_file", "/suggest"):
            for key in ({}, {"api_key": "wrong"}, {"api_key": [API_KEY]}):
                assert client.post(path, json=DIRECTION | {"q": "a", "s": "b"} | key).status_code == 403
        assert LibreTranslateAPI(server.url, API_KEY).translate(SOURCES[0], "rn", "en", 60) == expected[0]
        client.headers["authorization"] = f"Bearer {API_KEY}"
        assert post_text(client, SOURCES[0]).json()["translatedText"] == expected[0]


@pytest.mark.parametrize(
    ("options", "key", "message"),
    [
        (["--host", "0.0.0.0"], "", "needs an API key"),
        (["--host", ""], "", "needs an API key"),
        (["--allow-host", "translate.example"], "", "needs an API key"),
        ([], "short", "expected at least 16"),
        (["--port", "70000"], "", "cannot listen"),
        (["--port", "BUSY"], "", "already in use"),
        (["RUN", "--port", "0"], "", "both translate rn into en"),
    ],
)
def test_unsafe_or_invalid_options_are_rejected(options, key, message, served_runs, monkeypatch, capsys):
    monkeypatch.setenv("FEDMT_API_KEY", key)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        values = {"BUSY": str(listener.getsockname()[1]), "RUN": str(served_runs[0])}
        assert main(["serve", str(served_runs[0]), *(values.get(option, option) for option in options)]) == 1
    assert message in capsys.readouterr().err
