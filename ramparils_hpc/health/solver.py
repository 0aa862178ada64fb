"""The solver that a run is tuning, as its files."""

from ..pool.member import Report
from ..target.identity import REWRITTEN, Identity, changed_file, identity_id


class KnownSolver:
    def __init__(self, identity: Identity | None) -> None:
        self.identity = identity
        self.id = "" if identity is None else identity_id(identity)
        self.unsaved = False
        self.lost_sight = False  # of a data file, which may have been an input after all

    def adopt(self, report: Report) -> None:
        """Takes the solver of the first result. A file that has changed since its worker started is an output."""
        if self.identity is None and report.solver is not None:
            stable = report.solver.items() & (report.solver_at_start or {}).items()
            self._become({name: digest for name, digest in sorted(stable) if digest != REWRITTEN})

    def changed_file(self, found: Identity | None) -> str | None:
        """A file in which a worker's solver differs."""
        if not self.identity or found is None or self.identity.items() <= found.items():
            return None
        kept = {name: digest for name, digest in self.identity.items() if found.get(name) != REWRITTEN}
        if len(kept) < len(self.identity):
            self._become(kept)
            self.lost_sight = True
        return changed_file(kept, found)

    def _become(self, identity: Identity) -> None:
        self.identity, self.id, self.unsaved = identity, identity_id(identity), True
