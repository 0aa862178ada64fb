"""Writes the monitor's findings to the CSVs, the cache, the log and the ledger."""

from ..health.monitor import Monitor
from ..health.site import Findings, Withdrawal
from ..records import CHARGED, Run
from ..space.model import Config
from ..store.checkpoint import Checkpoint, read_runs, read_voided
from .journal import Journal
from .ledger import Ledger
from .reuse import Reuse


class Recorder:
    def __init__(
        self, checkpoint: Checkpoint, ledger: Ledger, journal: Journal, monitor: Monitor, reuse: Reuse | None
    ) -> None:
        self._checkpoint, self._ledger, self._journal = checkpoint, ledger, journal
        self._monitor, self._reuse = monitor, reuse
        self._voided = set(read_voided(checkpoint.folder))
        if reuse and monitor.inquiries.solver.id:
            reuse.set_solver(monitor.inquiries.solver.id)

    def was_voided(self, run: Run) -> bool:
        """By an earlier driver, whose worker still has the result in its mailbox."""
        return bool(self._voided and run.worker) and run.origin in self._voided

    def file(self, *, in_study: bool) -> tuple[list[tuple[Run, Config | None]], bool]:
        """Returns the new results, and whether any recorded one was withdrawn."""
        site, solver = self._monitor.site, self._monitor.inquiries.solver
        findings = site.findings
        if solver.unsaved and solver.identity is not None:
            self._checkpoint.add_solver(solver.identity)
            solver.unsaved = False
            if self._reuse:
                self._reuse.set_solver(solver.id)
        if not (findings.accepted or findings.voided or findings.controls or findings.withdrawals):
            return [], False
        site.findings = Findings()
        runs = [report.run for report, _ in findings.accepted]
        self._checkpoint.add_runs(runs)
        for report, config in findings.accepted:
            self._ledger.add(report.run)
            self._journal.result(report.run, config, report.cause)
        for withdrawal in self._reuse.keep(runs) if self._reuse else ():
            self._journal.say(f"The cache is passed over: {withdrawal.reason}.")
            findings.withdrawals.append(withdrawal)
        self._checkpoint.add_controls(findings.controls)
        self._ledger.busy_seconds += sum(run.wall_time for run in findings.controls if not in_study)
        self._void(findings.voided, added=False)
        withdrawn = findings.withdrawals and self._withdraw(findings.withdrawals, in_study=in_study)
        return [(report.run, config) for report, config in findings.accepted], bool(withdrawn)

    def _withdraw(self, withdrawals: list[Withdrawal], *, in_study: bool) -> bool:
        """A test or an ablation leaves the search's results as they are, since the winner has been picked."""
        doomed = {run.origin: (run, w.reason) for w in withdrawals for run in w.runs}
        spans: dict[str, list[Withdrawal]] = {}
        for withdrawal in withdrawals:
            if withdrawal.since < float("inf"):
                spans.setdefault(withdrawal.host, []).append(withdrawal)
        if spans:
            self._checkpoint.undo_edits()
            for run in read_runs(self._checkpoint.folder):
                for span in spans.get(run.host, ()):
                    if span.since <= run.elapsed and run.elapsed - run.wall_time <= span.until:
                        doomed[run.origin] = run, span.reason
        voided = [
            (run, reason)
            for run, reason in doomed.values()
            if not (self.was_voided(run) or (in_study and run.purpose in CHARGED))
        ]
        self._void(voided, added=True)
        self._monitor.forget({run.origin for run, _ in voided})
        if self._reuse:
            self._reuse.void(run for run, _ in voided)
        return bool(voided)

    def _void(self, voided: list[tuple[Run, str]], *, added: bool) -> None:
        if not voided:
            return
        self._checkpoint.add_voided(voided)
        self._journal.voided(voided)
        for run, _ in voided:
            self._voided.add(run.origin)
            self._ledger.void(run, added=added)
