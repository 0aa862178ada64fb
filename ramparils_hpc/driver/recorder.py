"""Writes the monitor's findings and the tuner's steps to the CSVs, the cache, the ledger and the listener."""

from ..cache.reuse import Reuse
from ..health.monitor import Monitor
from ..health.site import Findings, Withdrawal
from ..records import CHARGED, Incumbent, Run
from ..search.state import Event, NewIncumbent
from ..search.tuner import Tuner
from ..space.model import Config
from ..store.checkpoint import Checkpoint, read_runs, read_voided
from .ledger import Ledger
from .listener import Listener


class Recorder:
    def __init__(
        self, checkpoint: Checkpoint, ledger: Ledger, listener: Listener, monitor: Monitor, reuse: Reuse | None
    ) -> None:
        self._checkpoint, self._ledger, self._listener = checkpoint, ledger, listener
        self._monitor, self._reuse = monitor, reuse
        self._voided = set(read_voided(checkpoint.folder))
        if reuse and monitor.inquiries.solver.id:
            reuse.set_solver(monitor.inquiries.solver.id)

    def was_voided(self, run: Run) -> bool:
        """Whether the result is voided already, as by an earlier driver whose worker still has it in its mailbox."""
        return bool(self._voided and run.worker) and run.origin in self._voided

    def file(self, *, is_evaluating: bool) -> tuple[list[tuple[Run, Config | None]], bool]:
        """Writes what the monitor has found to the CSVs.

        Returns the new results, and whether a recorded one was voided.
        """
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
            self._listener.result(report.run, config, report.cause)
        for withdrawal in self._reuse.keep(runs) if self._reuse else ():
            self._listener.say(f"The cache is passed over: {withdrawal.reason}.")
            findings.withdrawals.append(withdrawal)
        self._checkpoint.add_controls(findings.controls)
        self._ledger.busy_seconds += sum(run.wall_time for run in findings.controls if not is_evaluating)
        self._void(findings.voided, added=False)
        withdrawn = findings.withdrawals and self._withdraw(findings.withdrawals, is_evaluating=is_evaluating)
        return [(report.run, config) for report, config in findings.accepted], bool(withdrawn)

    def _withdraw(self, withdrawals: list[Withdrawal], *, is_evaluating: bool) -> bool:
        """Voids recorded results, and returns whether there were any.

        A test or an ablation leaves the search's results as they are, since the winner has been picked.
        """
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
            if not (self.was_voided(run) or (is_evaluating and run.purpose in CHARGED))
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
        self._listener.voided(voided)
        for run, _ in voided:
            self._voided.add(run.origin)
            self._ledger.void(run, added=added)

    def save_steps(self, tuner: Tuner) -> None:
        """Queues the searches' new states for the checkpoint.

        They reach the disk with its next sync, after the results that they rely on.
        """
        elapsed, seconds = round(self._ledger.elapsed, 3), round(self._ledger.solver_seconds, 3)
        for repeat, event in tuner.take_events():
            if isinstance(event, Event):
                self._listener.event(event)
            elif isinstance(event, NewIncumbent):
                config, score, n_runs = event
                self._checkpoint.add_configs([config])
                self._checkpoint.add_incumbent(Incumbent(elapsed, seconds, config.id, score, n_runs, repeat))
                self._listener.new_incumbent(event)
            else:
                self._checkpoint.add_state(elapsed, event.to_row(tuner.lead.space))
