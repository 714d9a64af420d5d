"""No sentence of a helper client reaches the server."""

import pytest
from support import TINY

import fedmt
from fedmt.clients.app import client_app, from_node_config
from fedmt.clients.local_client import LocalClient
from fedmt.corpus.demo import generate_demo_pairs

RARE_WORD, COMMON_WORD = "zqxjvwkh", "hwkvjxqz"
SENTENCE = "Pflüg qomx dwyrz flimph"
RECORDING_APP = f"{__name__}:app"
payloads = []
with_both_handlers = pytest.mark.parametrize(
    "app_address", [None, RECORDING_APP], ids=["default", "client-app"]
)


def record_payloads(message, context, call_next):
    reply = call_next(message, context)
    for payload in (message, reply):
        payloads.append(repr(payload.error).encode() if payload.has_error() else b"")
        for record in payload.content.values() if payload.has_content() else ():
            payloads.extend(
                bytes(value.data) if hasattr(value, "data") else str(value).encode()
                for value in record.values()
            )
    return reply


app = client_app(from_node_config, record_payloads)


def train_with_helper(tmp_path, rows, app_address=RECORDING_APP):
    payloads.clear()
    file = tmp_path / "helper.tsv"
    file.write_text("".join("\t".join(row) + "\n" for row in rows))
    clients = TINY["clients"] | {"sibling": {"language": "qab", "files": str(file)}}
    config = TINY | {"clients": clients, "model": TINY["model"] | {"vocabulary": 3000}}
    return fedmt.train(config, out=tmp_path / "run", client_app=app_address)


def test_rare_words_are_in_no_message_and_no_server_file(tmp_path):
    rows = generate_demo_pairs("sibling")[:100]
    # SENTENCE has many translations and RARE_WORD occurs often, but each is in too few distinct sentences.
    rows += [(SENTENCE, english) for _, english in generate_demo_pairs("cousin")[:8]]
    rows += [(f"{source} {f'{RARE_WORD} ' * 4}", f"{english} {RARE_WORD}") for source, english in rows[:4]]
    rows += [(f"{source} {COMMON_WORD}", english) for source, english in rows[10:30]]

    run = train_with_helper(tmp_path, rows)

    file_contents = [file.read_bytes() for file in run.path.rglob("*") if file.is_file()]
    for content in (b"".join(payloads), b"".join(file_contents)):
        assert COMMON_WORD.encode() in content  # a positive control for the search
        assert [
            word
            for word in (RARE_WORD, RARE_WORD[:6], *SENTENCE.split()[2:], "Pflüg")
            if word.encode() in content
        ] == []


@with_both_handlers
def test_a_rejected_corpus_is_not_quoted_to_the_server(app_address, tmp_path):
    rows = [
        (f"{RARE_WORD} {source}", f"{RARE_WORD} {english}", f"{RARE_WORD} {source}!")
        for source, english in generate_demo_pairs("sibling")[:50]
    ]
    with pytest.raises(fedmt.FedmtError, match=r"client sibling: .*helper\.tsv") as rejection:
        train_with_helper(tmp_path, rows, app_address)
    assert RARE_WORD not in str(rejection.value) + rejection.value.private + b"".join(payloads).decode()
    assert not (tmp_path / "run").exists()


@with_both_handlers
def test_an_unexpected_exception_at_the_start_sends_only_its_type(app_address, tmp_path, monkeypatch):
    def raise_error(*_):
        raise KeyError(SENTENCE)

    monkeypatch.setattr("fedmt.clients.local_client.count_tokens", raise_error)
    with pytest.raises(fedmt.FedmtError, match=r"^client \w+: failed with KeyError$") as failure:
        train_with_helper(tmp_path, generate_demo_pairs("sibling")[:50], app_address)
    assert SENTENCE not in failure.value.private
    assert SENTENCE.encode() not in b"".join(payloads)


@with_both_handlers
def test_an_unexpected_exception_in_a_round_is_in_no_log_and_no_server_file(
    app_address, tmp_path, monkeypatch, caplog
):
    compute_update = LocalClient.compute_update

    def fail_for_sibling(client, request, *arguments):
        if "/sibling/" in request.request_id:
            raise KeyError(RARE_WORD)
        return compute_update(client, request, *arguments)

    monkeypatch.setattr(LocalClient, "compute_update", fail_for_sibling)
    run = train_with_helper(tmp_path, generate_demo_pairs("sibling")[:300], app_address)
    assert {missed.reason for missed in run.result.missed} == {"failed with KeyError"}
    assert "sibling failed with KeyError" in caplog.text and RARE_WORD not in caplog.text
    file_contents = [file.read_bytes() for file in run.path.rglob("*") if file.is_file()]
    assert RARE_WORD.encode() not in b"".join(payloads + file_contents)
