"""Fewer local steps for a slow client, so that the others do not wait for it."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median_low

from fedmt.server.aggregation.update_validation import ClientUpdate

# A limit applies only after this many steps, also a stored one, so that repeating the run gives its model.
MEASURED_STEPS = 8
_MIN_SLOWDOWN = 2  # against the median client
_MIN_ROUND_SECONDS = 2  # a network's round takes this long anyway


class StepLimits:
    def __init__(
        self, limits: Mapping[str, int], should_measure: bool, log_message: Callable[[str], None]
    ) -> None:
        self.limits, self._should_measure, self._log_message = dict(limits), should_measure, log_message

    def limit_steps(self, name: str, step_count: int, previous_step_count: int) -> int:
        return (
            step_count
            if previous_step_count < MEASURED_STEPS
            else min(step_count, self.limits.get(name, step_count))
        )

    def record_speeds(self, updates: Sequence[ClientUpdate]) -> None:
        """A slow client gets as much time as the median client needs for half of a round's steps."""
        seconds = [update.response.batch_seconds for update in updates if update.response.batch_seconds]
        if not (self._should_measure and seconds):
            return
        round_steps = sum(update.assignment.request.step_count for update in updates)
        allowed_seconds = max(_MIN_ROUND_SECONDS, median_low(seconds) * round_steps / 2)
        for update in updates:
            name, request = update.assignment.client_name, update.assignment.request
            is_due = (
                request.previous_step_count
                < MEASURED_STEPS
                <= request.previous_step_count + request.step_count
            )
            is_slow = (own_seconds := update.response.batch_seconds) > _MIN_SLOWDOWN * median_low(seconds)
            if (
                is_due
                and is_slow
                and name not in self.limits
                and (limit := int(allowed_seconds / own_seconds)) < round_steps
            ):
                self.limits[name] = max(1, limit)
                self._log_message(
                    f"{name} is {own_seconds / median_low(seconds):.1f} times slower than the median client, "
                    f"so it takes at most {self.limits[name]} steps a round (step_limits)"
                )
