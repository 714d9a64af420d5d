"""The privacy loss of a site's noisy updates, over all rounds of all runs."""

import warnings
from collections import Counter
from pathlib import Path
from typing import ClassVar

from filelock import FileLock
from pydantic import PositiveInt

from fedmt.config.site_policy import Privacy
from fedmt.core.filesystem import write_atomically
from fedmt.errors import FedmtError
from fedmt.storage.schemas import StoredDocument


class ReleaseLog(StoredDocument):
    """privacy.json"""

    kind: ClassVar = "privacy"

    release_counts: dict[str, PositiveInt]  # by noise multiplier


class PrivacyAccountant:
    def __init__(self, file: Path, privacy: Privacy) -> None:
        self._file, self._privacy = file, privacy

    def compute_epsilon(self) -> float:
        return self._compose_releases(self._read_release_counts())

    def record_release(self) -> None:
        """Call it before the update is sent, so that a crash cannot lose the record."""
        with FileLock(self._file.with_suffix(".lock")):
            release_counts = self._read_release_counts() + Counter([str(self._privacy.noise)])
            max_epsilon = self._privacy.most_epsilon
            if max_epsilon and self._compose_releases(release_counts) > max_epsilon:
                raise FedmtError(f"has spent its privacy budget (privacy.most_epsilon is {max_epsilon:g})")
            write_atomically(self._file, ReleaseLog(release_counts=release_counts).model_dump_json())

    def _read_release_counts(self) -> Counter[str]:
        if not self._file.exists():
            return Counter()
        # By name only, since an error reaches the server.
        return Counter(ReleaseLog.parse_json(self._file.read_bytes(), Path(self._file.name)).release_counts)

    def _compose_releases(self, release_counts: Counter[str]) -> float:
        from opacus.accountants import RDPAccountant

        accountant = RDPAccountant()
        # The sensitivity is twice the clipping norm, and there is no amplification by sampling.
        accountant.history = [(float(noise) / 2, 1.0, count) for noise, count in release_counts.items()]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Optimal order")
            return float(accountant.get_epsilon(self._privacy.delta))
