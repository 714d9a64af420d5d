"""The server rejects a client that runs another version of fedmt."""

import pytest
from support import TINY

import fedmt


def test_a_version_mismatch_is_reported_with_both_versions(tmp_path, monkeypatch):
    monkeypatch.setattr("fedmt.clients.host.__version__", "0.0.1")
    with pytest.raises(fedmt.FedmtError, match=f"runs fedmt 0.0.1 and the server {fedmt.__version__}"):
        fedmt.train(TINY, out=tmp_path / "run")
