"""Stands between the pool and the record: lets results through, holds doubtful ones, and starts the inquiries."""

from dataclasses import dataclass

from ..errors import InputError, TuningError
from ..pool.member import Control, Report
from ..records import ANSWERED, CAPPED, CRASHED, Origin, Run
from ..space.model import Config
from ..units import clock
from .controls import ROUTINE_SHARE, Known
from .evidence import symptom
from .inquiries import TIMINGS, Inquiries, Inquiry, Probe
from .site import BROKEN, CHANGED, Host, Suspect

FREE_SYMPTOMS = 2  # kinds of crash that are looked into whatever the allowance says
# A node is timed after this many times the yardstick's cost in work: at first, among other nodes, and alone.
FIRST_SPACING, SPACING, LONE_SPACING = 8, 100, 200
FIRST_STREAK = 6  # failures in a row that call for a control; each false alarm doubles it
# Seconds without a working node: until a worker is tried elsewhere, and the most that a sure fault waits for that one.
SCOUT_AFTER, SCOUT_PATIENCE = 5.0, 120.0
AT_THE_KEYBOARD = 20.0  # the most that an attended command waits if nothing has worked since it started


@dataclass
class _Open:
    """An inquiry in progress, and the control that it waits for."""

    inquiry: Inquiry[object]
    downs: int
    probe: Probe | None = None
    due: float = 0.0
    control: Control | None = None


class Monitor:
    def __init__(self, inquiries: Inquiries, outage_timeout: float) -> None:
        self.inquiries, self.site, self._outage_timeout = inquiries, inquiries.site, outage_timeout
        self._open: dict[str, _Open] = {}
        self._streak = FIRST_STREAK
        self._waited, self._ticked = 0.0, self.site.now()
        self._only_crashes = True
        self._settling = self._needed = False
        self._checked: set[str] = set()  # the nodes that have had their last control, while settling
        self.is_attended = False  # a local command, whose user would rather hear of an outage than wait for its end
        self.wants_noise = False  # whether noise would bear on the winner

    def review(self, report: Report, config: Config | None) -> None:
        """Accepts a result, voids it, or holds it until an inquiry has settled whose fault it is."""
        site, inquiries = self.site, self.inquiries
        if report.run.outcome in ANSWERED:
            inquiries.solver.adopt(report)
        report = Report(run := inquiries.stamped(report.run), *report[1:])
        if not run.worker:  # from the cache, or the pool's own verdict
            site.findings.accepted.append((report, config))
            return
        host, succeeded = site.host(run.host), inquiries.objective.succeeded(run)
        if fault := inquiries.wrong_solver(report.solver):
            site.take_down(host, fault)
        if host.fault and not (succeeded and host.fault.kind == BROKEN):
            site.findings.voided.append((run, f"on {host.name}, {host.fault.reason}"))
            return
        if not host.fault and (reason := site.pool.backend.placement.dropped.get(host.name)):  # by an earlier driver
            site.findings.voided.append((run, f"on {host.name}, {reason}"))
            return
        host.work += run.wall_time
        if run.outcome == CRASHED:
            if self._holds(host, report, config):
                return
        elif run.outcome != CAPPED:
            self._only_crashes = False
        if succeeded:
            host.vouch(site.now() - run.wall_time)
            if config:
                self._note_success(host, run, config)
        else:
            host.failures.append((site.now(), run))
            host.streak += 1 if run.outcome != CAPPED else 0.25 * bool(run.runtime)  # most cappings are deserved
        site.findings.accepted.append((report, config))

    def _note_success(self, host: Host, run: Run, config: Config) -> None:
        inquiries, records, yardstick = self.inquiries, self.inquiries.records, self.inquiries.good.yardstick
        if (
            yardstick
            and records.is_beaten_by_far(run)
            and not inquiries.noisy
            and (records.is_beaten_by_far(run, overall=True) or inquiries.allowance.covers([yardstick.run, run]))
        ):
            host.surprise = host.surprise or Known(run, config)
        else:
            records.add(run)
            inquiries.good.offer(run, config)

    def _holds(self, host: Host, report: Report, config: Config | None) -> bool:
        """Whether the crash is held back for an inquiry. It is not if others like it proved to be a configuration's."""
        inquiries, run = self.inquiries, report.run
        if config is None:
            self.site.findings.voided.append((run, "it crashed under an earlier driver, and cannot be looked into"))
            return True
        seen = symptom(report.cause, [run.instance, *config.active, *config.active.values()])
        if seen in inquiries.explained and seen not in inquiries.false_symptoms:
            return False
        if not inquiries.good.runs:
            host.suspects.append(Suspect(report, config, seen, recorded=True))
            return False
        is_free = len(inquiries.explained) < FREE_SYMPTOMS or seen in inquiries.false_symptoms
        if not (is_free or inquiries.allowance.covers([run, *[inquiries.good.runs[0].run] * 2])):
            return False
        host.suspects.append(Suspect(report, config, seen, recorded=False))
        self.site.held.add(run.key)
        return True

    @property
    def blocks(self) -> bool:
        """Whether the search must wait, until its recorded results are checked or while no node works."""
        return (self._needed and not self.inquiries.verified) or bool(self.site.pool.paused and not self.site.working)

    def before_runs(self) -> None:
        """Notes that runs are about to be added. Only then do the recorded results have to be checked."""
        self._needed = True

    def settle(self) -> bool:
        """Asks for every doubt to be settled, and returns whether it is. Call it until then."""
        self._settling = True
        self.tick()
        site = self.site
        busy = any(not site.hosts[name].fault for name in self._open) or any(h.suspects for h in site.hosts.values())
        if busy or self.blocks:
            return False
        self.stop_settling()
        return True

    def stop_settling(self) -> None:
        """Ends the wait for inquiries. Crashes that are still held are voided, and run again if they are wanted."""
        for host in self.site.hosts.values():
            if any(not suspect.recorded for suspect in host.suspects):
                self._close(host.name)
                self.site.close_cases(host, None, void="there was no time left to look into this crash")
        self._settling = False
        self._checked.clear()

    def forget(self, origins: set[Origin]) -> None:
        """These results were voided. If one was a known good run, inquiries that may rest on it start again."""
        known = self.inquiries.good.runs
        self.inquiries.discard(origins)
        for name in list(self._open) if len(self.inquiries.good.runs) < len(known) else ():
            self._close(name)

    def _close(self, name: str) -> None:
        if case := self._open.pop(name, None):
            case.inquiry.close()

    def tick(self) -> None:
        """Moves each node's inquiry on, or starts the one that is due."""
        site, inquiries = self.site, self.inquiries
        before, site.live = site.live, {member.host: member for member in site.pool.roster.up}
        if inquiries.solver.lost_sight:
            inquiries.solver.lost_sight, inquiries.verified = False, not inquiries.good.runs
        for name in self._open.keys() - site.live.keys():
            self._close(name)
        for host in site.hosts.values():
            if host.suspects and host.name not in site.live:
                site.close_cases(host, None, void=f"the worker on {host.name} left before this crash was looked into")
        for name, member in list(site.live.items()):
            host = site.host(name)
            if host.fault and name not in before:
                host.down_at = site.now()  # a new worker there is tested at once
            if not host.fault and (fault := inquiries.wrong_solver(member.solver)):
                site.take_down(host, fault)
            self._advance(host)
        self._mind_outage()

    def _advance(self, host: Host) -> None:
        case = self._open.get(host.name)
        if case and (case.downs != host.downs or (case.control and case.control.lost)):
            self._close(host.name)
            case = None
        while host.name in self.site.live:
            if not case:
                if not (inquiry := self._due(host)):
                    return
                case = self._open[host.name] = _Open(inquiry, host.downs)
            report = case.control.report if case.control else None
            if case.probe and not report:
                self._send(host, case, case.probe)
                return
            try:
                case.probe, case.control = case.inquiry.send(report) if report else next(case.inquiry), None
                case.due = self.site.now() + case.probe.delay
            except StopIteration:
                del self._open[host.name]
                case = None

    def _send(self, host: Host, case: _Open, probe: Probe) -> None:
        if not case.control and self.site.now() >= case.due:
            if member := self.site.live.get(probe.host.name):
                run, config = probe.known
                case.control = self.site.pool.start_control(member, run.key, config, probe.patience)
            else:
                self._close(host.name)

    def _due(self, host: Host) -> Inquiry[object] | None:
        inquiries, yardstick = self.inquiries, self.inquiries.good.yardstick
        if not yardstick:
            return self._due_without_controls(host)
        if host.fault:
            return inquiries.watch(host)
        if not inquiries.verified:
            is_taken = any(not self.site.hosts[name].fault for name in self._open)
            return inquiries.gives_same_results(host) if self._needed and not is_taken else None
        if host.suspects:
            return inquiries.try_crash(host)
        if host.surprise:
            return inquiries.check_surprise(host)
        if host.streak >= self._streak and (
            host.streak >= 4 * self._streak or inquiries.allowance.covers([yardstick.run])
        ):
            return self._after_streak(host)
        timings = len(host.timings) if host.yardstick is yardstick.run else 0
        among_others = len(self.site.hosts) > 1 and not inquiries.objective.quality
        if self._settling and host.name not in self._checked:
            self._checked.add(host.name)
            untimed = (among_others and host.work) or (self.wants_noise and not inquiries.noise.pairs)
            if untimed and inquiries.allowance.covers([yardstick.run]):
                return inquiries.routine(host)
            if any(run.outcome != CAPPED for _, run in host.failures):
                return inquiries.works(host)
        enough = 1 if among_others else TIMINGS
        spacing = FIRST_SPACING if timings < enough else SPACING if among_others else LONE_SPACING
        is_due = (among_others and not timings and host.work) or host.work >= spacing * max(
            yardstick.run.wall_time, 1e-3
        )
        affordable = is_due and inquiries.allowance.covers([yardstick.run], ROUTINE_SHARE)
        return inquiries.routine(host) if affordable and not self._settling else None

    def _after_streak(self, host: Host) -> Inquiry[None]:
        yield from self.inquiries.routine(host)
        if not host.fault:
            self._streak *= 2

    def _due_without_controls(self, host: Host) -> Inquiry[object] | None:
        """Nothing has succeeded yet. Before the run fails over its crashes, one is tried on another node."""
        site = self.site
        if host.fault and not self.inquiries.wrong_solver(site.live[host.name].solver):
            site.bring_up(host)
        if host.suspects and self._settling:
            if site.witness(host):
                return self.inquiries.try_crash(host)
            if not self._only_crashes or self._has_looked_elsewhere:
                site.close_cases(host, None)
        return None

    @property
    def _has_looked_elsewhere(self) -> bool:
        placement = self.site.pool.backend.placement
        looked = len(self.site.live) > 1 or placement.nowhere_else or self._waited > SCOUT_PATIENCE
        return looked or not placement.has_choice

    def _mind_outage(self) -> None:
        """While no node works: tries a second one if there is only one, and gives up in the end."""
        site, placement, now = self.site, self.site.pool.backend.placement, self.site.now()
        passed, self._ticked = now - self._ticked, now
        hopeless = self._settling and self._only_crashes and not self.inquiries.good.runs
        hopeless = hopeless and any(host.suspects for host in site.hosts.values())
        if not site.live or not (hopeless or (site.pool.paused and not site.working)):
            self._waited *= not site.live
            doubted = site.hosts[placement.doubted] if placement.doubted in site.live else None
            if not doubted or (doubted.successes and not doubted.fault):  # the other worker stays until that is decided
                placement.doubted, placement.nowhere_else = "", False
            return
        self._waited += min(passed, 10.0) + 1e-9  # a longer gap means that the driver was frozen
        hosts = [site.hosts[name] for name in site.live]
        is_sure = all(host.fault and host.fault.kind == CHANGED for host in hosts)
        if placement.has_choice and len(hosts) == 1 and (hopeless or is_sure or self._waited > SCOUT_AFTER):
            if not placement.doubted:
                site.say(f"Asking for a worker on another node, to see whether {hosts[0].name} is at fault.")
            placement.doubted = hosts[0].name
        if fault := hosts[0].fault:
            self._give_up_if_due(hosts[0].name, fault.text, is_sure=is_sure)

    def _give_up_if_due(self, place: str, text: str, *, is_sure: bool) -> None:
        if is_sure and self._has_looked_elsewhere:
            raise InputError(
                place,
                f"{text}. Results from before and after the change would not compare. Restore the solver and resume, "
                "or start a new run with another --out. If its results are the same as before, "
                "use `resume --same-results`.",
            )
        unproven = self.is_attended and not self.site.hosts[place].successes
        if self._waited > min(self._outage_timeout, AT_THE_KEYBOARD if unproven else self._outage_timeout):
            raise TuningError(
                f"Gave up after waiting {clock(self._waited)} for the solver to work again. "
                "No configuration is blamed. "
                f"Put it right and give the same command again; outage_timeout sets the wait. If it is the recorded "
                f"results that are wrong, start a new run.\nOn {place}, {text}"
            )
