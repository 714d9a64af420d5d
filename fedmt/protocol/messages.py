"""Everything that passes between the server and a client: a JSON body, and at most one flat tensor."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from fedmt.config.corpus import Filters
from fedmt.config.schema import BatchSize
from fedmt.core.language_pair import LanguagePair
from fedmt.storage.schemas import AlignmentProblem, RunMetadata

StateVersion = Annotated[str, Field(pattern=r"^\d{1,12}-[0-9a-f]{8}$")]  # it names a file at the client


class MessageBody(
    BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
):
    pass


class Request(MessageBody, frozen=True):
    message_type: ClassVar[str]  # Flower's
    response_type: ClassVar[type[MessageBody]]


class HelloResponse(MessageBody, frozen=True):
    """Its fields never change, so that any two releases can report a version mismatch."""

    name: str
    version: str


class HelloRequest(Request, frozen=True):
    message_type: ClassVar = "query.hello"
    response_type: ClassVar = HelloResponse


class TrainingSetup(MessageBody, frozen=True):
    model_spec_json: str
    language_pair: LanguagePair
    batch: BatchSize
    update_encoding: str
    seed: int


class JoinResponse(MessageBody, frozen=True):
    pair_count: PositiveInt
    dropped: dict[str, int]
    fingerprint: str
    alignment_problems: list[AlignmentProblem] = []
    warnings: list[str] = []
    batches_per_epoch: NonNegativeInt = 0
    unknown_token_count: NonNegativeInt = 0


class JoinRequest(Request, frozen=True):
    """Sent first to open the corpus, then with `training` once the vocabulary is known."""

    message_type: ClassVar = "query.join"
    response_type: ClassVar = JoinResponse

    target_language: str
    shared_language: str
    filters: Filters
    held_out_hashes: bytes
    shots: int | None
    training: TrainingSetup | None = None


class TokenCountResponse(MessageBody, frozen=True):
    sides: list[dict[Annotated[str, Field(min_length=1)], PositiveInt]]


class TokenCountRequest(Request, frozen=True):
    message_type: ClassVar = "query.count"
    response_type: ClassVar = TokenCountResponse

    vocabulary_size: int | None  # with none, single characters are counted
    draft_vocabulary: str | None


class TrainResponse(MessageBody, frozen=True):
    """Sent with the update."""

    request_id: str
    loss: float
    token_count: NonNegativeInt
    batch_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0  # of its fastest pass
    has_lost_state: bool = False


class StateVersions(MessageBody, frozen=True):
    """The versions of a client's state. The server names them, since only it knows which updates counted."""

    previous: StateVersion | None  # to start from
    current: StateVersion  # to store
    retained: list[StateVersion]  # that a checkpoint refers to


class TrainRequest(Request, frozen=True):
    """Sent with the parameters, or in a low-bit encoding with their change since `state.previous`."""

    message_type: ClassVar = "train"
    response_type: ClassVar = TrainResponse

    request_id: str  # echoed in the response, so that a stale update is detected
    rule: dict[str, Any]
    round: int
    first_batch: int
    step_count: int
    previous_step_count: int
    stage_fraction: float
    batch: BatchSize | None
    freeze_inner: bool
    state: StateVersions | None = None
    # For the site's operator.
    run_fraction: float = 0
    weight: float | None = None


class ExclusionRequest(Request, frozen=True):
    """Tells a site why the run continues without it."""

    message_type: ClassVar = "query.excluded"
    response_type: ClassVar = MessageBody

    reason: str


class GoodbyeRequest(Request, frozen=True):
    """Tells a site that the run has finished. Sent with the selected model's parameters."""

    message_type: ClassVar = "query.goodbye"
    response_type: ClassVar = MessageBody

    model_spec_json: str
    is_into_shared_language: bool
    layout: list[tuple[str, tuple[NonNegativeInt, ...]]]
    metadata: RunMetadata


# A ClientApp answers these. A deployment's site handles the two above itself.
REQUEST_TYPES: dict[str, type[Request]] = {
    request_type.message_type: request_type
    for request_type in (HelloRequest, JoinRequest, TokenCountRequest, TrainRequest)
}
