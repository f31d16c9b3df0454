"""How the core reports trouble."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from uplift_frames._core.arrays import Flags, Index
from uplift_frames._errors import UpliftError, listed


@dataclass
class Findings:
    """Gathers what went wrong in which segments, so that each kind of trouble warns once."""

    describe: Callable[[int], str] | None
    """Names a segment. None when the frame is not split."""
    _details: dict[str, dict[str, None]] = field(default_factory=dict)

    def refuse(
        self, where: Flags, explain: Callable[[int], str], segment: Index | None = None
    ) -> None:
        """There is no answer: an error for a whole frame, null and a warning for a segment."""
        if self.describe is None and where.any():
            raise UpliftError(explain(int(where.argmax())) + ".")
        self.caution("Some results are null: {}.", where, explain, segment)

    def caution(
        self,
        template: str,
        where: Flags,
        explain: Callable[[int], str],
        segment: Index | None = None,
    ) -> None:
        """Warn with `template`, whose `{}` lists the places in `where`."""
        for place in np.flatnonzero(where).tolist():
            number = place if segment is None else int(segment[place])
            detail = explain(place)
            if self.describe:
                detail = f"in segment {self.describe(number)}, {detail}"
            self._details.setdefault(template, {})[detail] = None

    def note(self, message: str) -> None:
        self._details[message.replace("{}", "{ }")] = {}

    def messages(self) -> list[str]:
        return [
            template.replace("{}", listed(list(details), most=3, separator="; "))
            for template, details in self._details.items()
        ]
