"""The procedures that settle a doubt. Each is a generator that asks for one control run at a time."""

from collections.abc import Generator
from statistics import fmean
from typing import NamedTuple

from ..history.objective import Objective
from ..pool.member import Report
from ..records import CAPPED, CRASHED, UNSOLVED, Origin, Run
from ..target.identity import Identity
from .controls import Allowance, Known, KnownGood
from .evidence import CHANGED_FACTOR, Noise, Records, contradicts, difference, speeds_differ
from .site import BROKEN, CHANGED, DRIFTED, Fault, Host, Site, Suspect, Withdrawal
from .solver import KnownSolver

# A control may take this many times its recorded wall time, plus these seconds. A node's first finds its caches cold.
PATIENCE_FACTOR, PATIENCE_SECONDS, FIRST_PATIENCE = 5, 2.0, 60.0
STALLED_SHARE = 0.1  # of its wall time; a run with less CPU time than this was waiting, and not merely unlucky
REPETITIONS = 5  # that must all differ from a recorded result before the solver counts as changed
DRIFT_FACTOR, GLARING_FACTOR = (
    2.0,
    3.0,
)  # on a runtime: within a run, and for one control to be proof enough on resuming
QUICK = 5.0  # seconds; a control this short is worth running whatever the allowance says
TIMINGS = 3  # of the yardstick on each of two nodes, before one of them is dropped
ROUNDS_TO_DROP, FALSE_CRASHES_TO_DROP = 2, 4
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 60.0


class Probe(NamedTuple):
    host: Host
    known: Known
    patience: float
    delay: float = 0.0


type Inquiry[T] = Generator[Probe, Report, T]


class Inquiries:
    def __init__(self, site: Site, objective: Objective, allowance: Allowance, solver: KnownSolver) -> None:
        self.site, self.objective, self.allowance, self.solver = site, objective, allowance, solver
        self.good = KnownGood(quality=objective.quality)
        self.noise = Noise(quality=objective.quality)
        self.noisy = False
        self.records = Records(quality=objective.quality, sign=objective.sign)
        self.verified = True  # false while the recorded results may be another solver's
        self.explained: set[str] = set()  # the symptoms that have proved to be a configuration's
        self.false_symptoms: set[str] = set()  # and those that have proved to be a machine's
        self._drift_factor = DRIFT_FACTOR
        self._elders: list[
            Known
        ] = []  # the known good runs when a control last agreed; later ones may be of a new solver
        self._compared: set[str] = set()
        self._changed_hosts: dict[str, str] = {}  # those that failed the check of a resume, each with the reason
        self._comparing: set[str] = set()

    def control(self, host: Host, known: Known, delay: float = 0.0) -> Inquiry[Run | None]:
        """Repeats a known good run on the node. If it fails, the node is taken down and the result is None."""
        patience = (PATIENCE_FACTOR * known.run.wall_time + PATIENCE_SECONDS) * 2 ** min(host.failed_controls, 5)
        report = yield Probe(host, known, patience if host.successes else max(patience, FIRST_PATIENCE), delay)
        fault = self.wrong_solver(report.solver) or self._failure(known.run, report)
        run = self._log(report.run, failed=bool(fault))
        if fault:
            host.failed_controls += 1
            self.false_symptoms.update(suspect.symptom for suspect in host.suspects)
            self.site.take_down(host, fault)
            return None
        if host.failed_controls == 1 and self.good.runs[0] is not known and known in self.good.runs:
            self.discard({self.good.runs[0].run.origin})  # it may be that run alone which no longer works
        host.failed_controls = 0
        host.vouch(self.site.now() - run.wall_time)
        return run

    def stamped(self, run: Run) -> Run:
        return run._replace(elapsed=self.site.elapsed(), solver=self.solver.id)

    def _log(self, run: Run, *, failed: bool = False) -> Run:
        self.allowance.charge(run, failed=failed)
        self.site.findings.controls.append(run := self.stamped(run))
        return run

    def discard(self, origins: set[Origin]) -> None:
        """Stops using these results as controls, since they do not count any more."""
        self.good.discard(origins)
        self._elders = [known for known in self._elders if known.run.origin not in origins]
        self.verified |= not self.good.runs

    def wrong_solver(self, found: Identity | None) -> Fault | None:
        name = self.solver.changed_file(found)
        return Fault(CHANGED, f"the solver's file {name} has changed or gone") if name else None

    def _failure(self, old: Run, report: Report) -> Fault | None:
        run, what = report.run, f"a run that succeeded before ({old.config_id} on {old.instance})"
        if run.outcome == CRASHED:
            cause, line_end, output = report.cause.partition("\n")
            return Fault(
                BROKEN, f"{what} crashes now: {cause.partition('. If ')[0]}{line_end}{output}"
            )  # less its advice
        if self.objective.succeeded(run) or self.noisy:
            return None
        if run.outcome == CAPPED and run.cpu_time < STALLED_SHARE * run.wall_time:
            return Fault(BROKEN, f"{what} hangs now")
        # One that was close to the cutoff, or that computed all the way to it, may just have been unlucky.
        unlucky = old.runtime > old.cutoff / 2 or run.cpu_time > old.cutoff / 2
        return Fault(BROKEN, f"{what} ends as {run.status} now") if run.outcome == UNSOLVED and not unlucky else None

    def works(self, host: Host, delay: float = 0.0) -> Inquiry[bool]:
        """Whether a control succeeds on the node. After a failure another is tried, in case that run was at fault."""
        return bool((yield from self.control(host, self.good.runs[host.failed_controls % len(self.good.runs)], delay)))

    def try_crash(self, host: Host) -> Inquiry[None]:
        """Finds out whose fault a crash is. The configuration is blamed if it recurs between two controls that pass."""
        site, suspect = self.site, host.suspects[0]
        crash = suspect.report.run
        if self.good.runs and not (yield from self.works(host)):
            return
        witness = site.witness(host) or host
        if crash.wall_time < QUICK or self.allowance.covers([crash]):
            again = yield Probe(witness, Known(crash, suspect.config), 2 * crash.wall_time + QUICK)
            if again.run.outcome != CRASHED and not self.wrong_solver(again.solver):
                self._acquit(host, suspect, again)
                return
            self._log(again.run)
            if self.good.runs and not (yield from self.works(witness)):
                return
        if self.good.runs:
            self.explained.add(suspect.symptom)
            self.false_symptoms.discard(suspect.symptom)
        site.close_cases(host, suspect.symptom)

    def _acquit(self, host: Host, suspect: Suspect, again: Report) -> None:
        """Replaces a crash that did not recur by its repetition. A node on which this keeps happening is dropped."""
        site = self.site
        cause = suspect.report.cause.partition("\n")[0]
        self.false_symptoms.add(suspect.symptom)
        site.close_cases(host, suspect.symptom, void=f"on {host.name}, a crash did not come again: {cause}")
        run = self.stamped(again.run)._replace(purpose=suspect.report.run.purpose)
        site.findings.accepted.append((again._replace(run=run), suspect.config))
        if self.objective.succeeded(run):
            self.good.offer(run, suspect.config)
        host.false_crashes += 1
        witness = site.witness(host)
        if witness and host.false_crashes >= FALSE_CRASHES_TO_DROP * (1 + witness.false_crashes):
            site.drop(host, Fault(BROKEN, f"runs crash there that work on other nodes: {cause}"))

    def watch(self, host: Host) -> Inquiry[None]:
        """Tests a node that is down.

        It comes back if it passes, and is dropped if it keeps failing while others pass.
        """
        site, fault = self.site, host.fault
        assert fault
        delay = min(max(FIRST_PAUSE, (site.now() - host.down_at) / 10), LONGEST_PAUSE)
        test = self.works if fault.kind == BROKEN else self.gives_same_results
        if (yield from test(host, delay)):
            self._drift_factor *= 1.5 if fault.kind == DRIFTED else 1  # so that a restless machine is not held for ever
            site.bring_up(host)
        elif host.outvoted >= ROUNDS_TO_DROP:
            site.drop(host, host.fault or fault)
        elif (witness := site.witness(host)) and (yield from test(witness)):
            host.outvoted += 1
        else:
            host.outvoted = 0

    def _repeat(self, host: Host, known: Known, factor: float, delay: float = 0.0) -> Inquiry[list[Run]]:
        """Repeats the run until it is clear whether it differs from its record. Empty if the node fails."""
        fresh: list[Run] = []
        while not fresh or (len(fresh) < REPETITIONS and self._difference(known.run, fresh, factor)):
            if not (run := (yield from self.control(host, known, delay * (not fresh)))):
                return []
            if fresh:
                self._note_pair(fresh[-1], run)
            fresh.append(run)
        return fresh

    def gives_same_results(self, host: Host, delay: float = 0.0) -> Inquiry[bool]:
        """Repeats a few recorded runs. If they come out differently, the node is taken down."""
        resuming = not self.verified
        factor = CHANGED_FACTOR if resuming else self._drift_factor
        first, *rest = self._elders or self.good.runs
        sample = [first, *(k for k in rest if k.run.wall_time < QUICK or self.allowance.covers([k.run]))]
        differing: list[str] = []
        wavered, latest = False, 0.0
        for known in sample:
            if not (fresh := (yield from self._repeat(host, known, factor, delay * (known is first)))):
                return False
            if not (text := self._difference(known.run, fresh, factor)):
                wavered |= len(fresh) > 1 and not self._difference(known.run, fresh[-1:], factor)
                continue
            latest = max(latest, known.run.elapsed + 0.001)
            differing.append(f"{known.run.config_id} on {known.run.instance}: {text}")
            certain = resuming and contradicts(known.run, fresh[0])
            slower = resuming and not self.objective.quality and fresh[0].runtime > known.run.runtime
            glaring = slower and self._difference(known.run, fresh, GLARING_FACTOR)
            if certain or glaring or len(differing) >= min(2, len(sample)):
                text = f"the solver gives other results than those recorded ({differing[0]})"
                # The runs that were just repeated are from before the change, and stay as the controls for its end.
                since = float("inf") if resuming else max(host.agreements[-1], latest)
                self._elders = [] if resuming else [k for k in sample if k.run.elapsed < since]
                self.site.take_down(host, Fault(CHANGED if resuming else DRIFTED, text), since)
                if resuming:
                    self._changed_hosts[host.name] = text
                return False
        if (wavered or differing) and not (resuming or host.fault or self.noisy):
            # The node is in order now, but a moment ago it was not.
            reason = f"for a while, controls on {host.name} gave other results than those recorded"
            self.site.findings.withdrawals.append(Withdrawal(reason, [], host.name, host.agreements[-1]))
        # The solver is as it was, so those nodes have changed, and no one knows how long before the resume.
        self._changed_hosts.pop(host.name, None)
        while self._changed_hosts:
            name, text = self._changed_hosts.popitem()
            self.site.findings.withdrawals.append(Withdrawal(f"on {name}, {text}", [], name, since=0.0))
        self.verified = True
        return True

    def check_surprise(self, host: Host) -> Inquiry[None]:
        """Checks a success that came suspiciously fast, by repeating it and a control.

        A solver that has lost its licence may claim success at once.
        """
        known = host.surprise
        assert known
        yield from self.routine(host)
        if host.fault or not (fresh := (yield from self._repeat(host, known, self._drift_factor))):
            return
        host.surprise = None
        if text := self._difference(known.run, fresh, self._drift_factor):
            self.site.void_spell(known.run, f"{known.run.config_id} on {known.run.instance}: {text}")
        else:
            self.records.add(known.run)
            self.good.offer(*known)

    def _note_pair(self, first: Run, second: Run) -> None:
        self.noise.add(first, second)
        self.noisy |= bool(self.noise.spread)

    def _difference(self, old: Run, fresh: list[Run], factor: float) -> str:
        if self.noisy and not contradicts(old, fresh[0]):
            return ""
        return difference(old, fresh, quality=self.objective.quality, factor=factor)

    def routine(self, host: Host) -> Inquiry[None]:
        """Times the yardstick on the node, and follows up whatever looks odd: its speed, a change, or noise."""
        yardstick = self.good.yardstick
        assert yardstick
        if not (yield from self._time(host, yardstick)):
            return
        if not self.objective.quality:
            yield from self._compare_speeds(host, yardstick)
        if not host.fault and host.timings:
            yield from self._look_for_drift(host, yardstick)
        while not (host.fault or self.noisy) and self.noise.is_suspected:
            if not self.good.yardstick:
                return
            yield from self._time(host, self.good.yardstick)

    def _look_for_drift(self, host: Host, yardstick: Known) -> Inquiry[None]:
        first = yardstick.run if yardstick.run.host == host.name else host.timings[0]
        if not self._difference(first, host.timings[-1:], self._drift_factor):
            host.agreements.append(_began(host.timings[-1]))
            self._elders = self.good.runs
        elif self.good.runs and (yield from self.gives_same_results(host)):
            self.discard({yardstick.run.origin} if len(self.good.runs) > 1 else set())  # its record was a fluke

    def _time(self, host: Host, yardstick: Known) -> Inquiry[bool]:
        run = yield from self.control(host, yardstick)
        host.work = 0.0
        if not run or yardstick is not self.good.yardstick:
            return False
        if host.yardstick is not yardstick.run:
            host.yardstick, host.timings = yardstick.run, []
        if before := host.timings[-1:] or [yardstick.run] * (yardstick.run.host == host.name):
            self._note_pair(before[0], run)
        host.timings = [*host.timings[:1], *host.timings[1:][-TIMINGS:], run]
        return True

    def _compare_speeds(self, host: Host, yardstick: Known) -> Inquiry[None]:
        """Compares the node's time for the yardstick run with that of a standard node.

        The standard is the fastest node, or with five or more the one that a quarter of them beat.
        """
        site = self.site
        timed = [h for h in site.hosts.values() if h.yardstick is yardstick.run and h.timings and not h.fault]
        if len(timed) < 2:
            return
        timed.sort(key=lambda h: _times(h, 1))
        standard = timed[(len(timed) - 1) // 4]
        odd = timed[-1] if host is standard else host
        if not speeds_differ(_times(odd, 1), _times(standard, 1)):
            odd.equal_at, standard.equal_at = _began(odd.timings[-1]), _began(standard.timings[-1])
        elif (
            odd.name not in site.live and odd.equal_at
        ):  # it cannot be timed again, and only its latest results are at stake
            reason = f"{odd.name} may have become slow before its worker left"
            site.findings.withdrawals.append(Withdrawal(reason, [], odd.name, odd.equal_at))
            odd.timings.clear()
        elif odd.name not in self._comparing and (
            odd.name not in self._compared or self.allowance.covers([yardstick.run] * 2 * (TIMINGS - 1))
        ):
            self._comparing.add(odd.name)
            self._compared.add(odd.name)
            try:
                yield from self._time_both(odd, standard, yardstick)
            finally:
                self._comparing.remove(odd.name)

    def _time_both(self, odd: Host, standard: Host, yardstick: Known) -> Inquiry[None]:
        """Drops the odd node if its speed keeps differing."""
        for _ in range(TIMINGS - 1):
            for host in (odd, standard):
                if host.name in self.site.live and not (yield from self._time(host, yardstick)):
                    return
            if odd.fault or standard.fault or not (odd.timings and standard.timings):
                return
            if not speeds_differ(_times(odd, 1), _times(standard, 1)):
                return
        own, usual = _times(odd, TIMINGS), _times(standard, TIMINGS)
        if len(own) == len(usual) == TIMINGS and speeds_differ(own, usual):
            how, times = "slower" if own > usual else "faster", f"{fmean(own):.3g} s against {fmean(usual):.3g} s"
            self.site.drop(
                odd, Fault(DRIFTED, f"it is {how} than {standard.name}: the same run takes {times}"), odd.equal_at
            )


def _began(run: Run) -> float:
    """When the run began, on the budget's clock. The node may have changed at any time since."""
    return run.elapsed - run.wall_time


def _times(host: Host, count: int) -> list[float]:
    return [run.wall_time if run.outcome == CAPPED else run.runtime for run in host.timings[-count:]]
