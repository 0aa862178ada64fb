"""Simulated workers, under which the real driver, pool and search run in virtual time."""

import heapq
import math
from collections.abc import Callable, Collection, Mapping
from itertools import count

from ..mailbox import BEAT
from ..messages import Beat, Bye, Done, Greeting, Hello, LowerBound, Node, ToDriver, ToWorker
from ..records import BEHIND, CAPPED, CONTROL, RunKey
from ..target import curve
from ..target.answer import Answer
from ..worker.ending import observation
from ..worker.orders import Order, OrderTaker
from ..worker.process import report_step
from .base import Ending, Link, Placement

# The wrapper's answer if it had no cutoff. The run takes the answer's runtime.
Solver = Callable[[Mapping[str, str], RunKey], Answer]
# What becomes of that answer on a node, at a time. It is how faults of the machine are simulated.
Machine = Callable[[str, float, Answer], Answer]


class VirtualWorker(OrderTaker):
    """A simulated worker. It is also the driver's link to it, since there is no mailbox between them."""

    def __init__(self, backend: VirtualBackend, name: str, host: str, greeting: Greeting) -> None:
        super().__init__(poll_interval=0.0)
        self.name, self.host, self._backend, self._target = name, host, backend, greeting.target
        self._running: dict[tuple[RunKey, bool], tuple[Order, float]] = {}  # with the time at which each began
        self._out: list[tuple[ToDriver, int]] = []
        self._offsets = count(1)
        self._alive = True
        backend.later(backend.queue_wait, lambda: self.obey(greeting))

    def say(self, message: ToDriver) -> None:
        if self._alive:
            self._out.append((message, next(self._offsets)))
            self._backend.rung = True

    def greet(self, greeting: Greeting) -> None:
        self._beat(Hello(greeting.token, Node(self.host, "", "", self._backend.slots), []))

    def _beat(self, message: ToDriver) -> None:
        self.say(message)
        if self._alive:
            self._backend.later(BEAT, lambda: self._beat(Beat()))

    def stop_run(self, key: RunKey) -> None:
        if run := self._running.get((key, False)):
            self._end(run, None)

    def quit(self) -> None:
        for run in list(self._running.values()):
            self._end(run, None)
        self.say(Bye("it was dismissed"))
        self._alive = False

    def receive(self) -> list[tuple[ToDriver, int]]:
        messages, self._out = self._out, []
        return messages

    def close(self) -> None:
        self._alive = False
        self._backend.hosts.discard(self.host)

    def send(self, messages: list[ToWorker]) -> None:
        def arrive() -> None:
            for message in messages:
                self.obey(message)
            self._fill()

        self._backend.later(self._backend.latency, arrive)

    def _fill(self) -> None:
        backend = self._backend
        while self._alive and self.queue and len(self._running) < backend.slots:
            if _place(self.queue[0]) in self._running:
                return  # two controls of one run go in turn
            order = self.queue.popleft()
            answer = backend.machine(self.host, backend.now(), backend.solver(order.active, order.key))
            if answer.runtime > order.key.cutoff:
                answer = answer._replace(status="TIMEOUT", runtime=order.key.cutoff)
            answer = self._paced(answer, order.pace)
            run = self._running[_place(order)] = order, backend.now()
            self._go_on(run, answer, 0.0)

    def _paced(self, answer: Answer, pace: curve.Curve) -> Answer:
        """The answer of a run that is stopped at the first checkpoint that it misses."""
        points = curve.signed(answer.curve, -1 if self._target.maximize else 1)
        for time, due in pace:
            if time < answer.runtime and curve.reached(points, time) > due:
                return Answer(BEHIND, time, curve=[point for point in answer.curve if point[0] <= time])
        return answer

    def _go_on(self, run: tuple[Order, float], answer: Answer, done: float) -> None:
        """The run has gone for `done` seconds. Ends it, or schedules its next report."""
        order, length = run[0], answer.runtime if answer.runtime > 0 else 0.0
        if self._running.get(_place(order)) is not run:
            return
        until = min(length, order.patience or math.inf)
        if done >= until or (order.cap is not None and done > order.cap):
            self._end(run, answer if done >= length else None)
            self._fill()
            return
        if order.cap is not None:
            until = min(length, order.cap + 1e-6, done + report_step(done, self.poll_interval * self._backend.polled))
            if done:
                self.say(LowerBound(order.key, done))
        self._backend.later(until - done, lambda: self._go_on(run, answer, until))

    def _end(self, run: tuple[Order, float], answer: Answer | None) -> None:
        order, wall = run[0], self._backend.now() - run[1]
        del self._running[_place(order)]
        answer = answer or Answer("CAPPED", wall)
        is_capped = answer.status in ("CAPPED", BEHIND)
        outcome, cause = (CAPPED, "") if is_capped else self._target.judge(answer, order.key.cutoff)
        result = observation(order, answer, outcome, wall, wall)
        self.say(Done(result._replace(host=self.host), cause))


def _place(order: Order) -> tuple[RunKey, bool]:
    return order.key, order.purpose == CONTROL


class VirtualBackend:
    orphan_exit, real_time = math.inf, False

    def __init__(
        self,
        solver: Solver,
        *,
        workers: int = 1,
        slots: int = 1,
        polled: bool = False,
        latency: float = 0.005,
        queue_wait: float = 0.0,
        machine: Machine = lambda host, now, answer: answer,
    ) -> None:
        """`latency` is the time that an order takes to reach a worker.

        With `polled`, results wait for the driver's next poll, as on a cluster.
        """
        self.solver, self.workers, self.slots = solver, workers, slots
        self.polled, self.latency, self.queue_wait = polled, latency, queue_wait
        self.reasons: list[str] = []
        self.machine, self.placement = machine, Placement(has_choice=workers > 1)
        self.hosts: set[str] = set()  # in use; each worker has a node of its own
        self.rung = False
        self._now = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._serial = count()

    def now(self) -> float:
        return self._now

    def later(self, delay: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self._now + delay, next(self._serial), action))

    def wait(self, seconds: float) -> None:
        until, self.rung = self._now + seconds, False
        while self._events and self._events[0][0] <= until:
            self._now, _, action = heapq.heappop(self._events)
            action()
            if self.rung and not self.polled:
                until = min(until, self._now + self.latency)
        self._now = until

    def inherit(self, greeting: Greeting, offsets: Mapping[str, int]) -> list[tuple[Link, bool]]:
        return []

    def launch(self, count: int, greeting: Greeting) -> list[Link]:
        if not count:
            return []
        taken = {*self.hosts, *self.placement.excluded}
        hosts = [host for n in range(len(taken) + count) if (host := f"node{n + 1}") not in taken][:count]
        self.hosts.update(hosts)
        return [VirtualWorker(self, f"{greeting.token[:6]}/{next(self._serial)}", host, greeting) for host in hosts]

    def ended(self, names: Collection[str], *, worried: bool) -> list[Ending]:
        return []

    def cancel(self, name: str) -> None:
        """A simulated worker always obeys its dismissal."""

    def close(self, *, cancel: bool) -> None:
        self._events.clear()
