"""The result of `ablate`, as it is stored and as it is shown."""

import json
from dataclasses import dataclass
from pathlib import Path

from ..search.ablation import KEPT_GAIN, Ablation, Change
from ..units import count

ABLATION_FILE = "ablation.json"


@dataclass(frozen=True)
class AblationResult:
    winner: str
    start: dict[str, str]
    walk: Ablation
    dead: list[str]

    @classmethod
    def read(cls, folder: Path) -> "AblationResult | None":
        if not (folder / ABLATION_FILE).exists():
            return None
        stored = json.loads((folder / ABLATION_FILE).read_bytes())
        walk = Ablation(**stored["walk"] | {"path": [Change(**change) for change in stored["walk"]["path"]]})
        return cls(**stored | {"walk": walk})

    def to_json(self) -> str:
        walk = self.walk._asdict() | {"path": [change._asdict() for change in self.walk.path]}
        return json.dumps(vars(self) | {"walk": walk}, indent=2)

    def name(self, values: dict[str, str]) -> str:
        return "; ".join(f"{name}: {self.start[name]} -> {value}" for name, value in values.items())

    def ranking(self) -> list[tuple[str, str, str, str]]:
        ranked = sorted(enumerate(self.walk.path, 1), key=lambda step: -step[1].share)
        rows = [
            (f"{c.share:.0%}".replace("nan%", "-"), self.name(c.values), str(at), f"{c.score:.6g}") for at, c in ranked
        ]
        return [("Share of gain", "Change", "Step", "Score after it"), *rows]

    def remarks(self) -> list[str]:
        walk = self.walk
        lines = [f"The default scores {walk.start_score:.6g} on these {count(walk.n_runs, 'training run')}."]
        if walk.enough:
            changes = f"{count(len(walk.enough), 'change')}, score {walk.enough_score:.6g}"
            lines.append(
                f"Smallest set found that keeps {KEPT_GAIN:.0%} of the gain ({changes}): {self.name(walk.enough)}"
            )
        else:
            lines.append("The winner is no better than the default on them.")
        if any(abs(change.share - 0.5) > 0.7 for change in walk.path):
            lines.append(
                "Shares far outside 0 to 100% mean that changes interact, or that the gain is within the noise."
            )
        return lines + ([f"Dead, going by runhash: {', '.join(self.dead)}"] if self.dead else [])
