"""Simulated workers, under which the real driver, pool and search run in virtual time."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Collection, Mapping
from itertools import count

from ..mailbox import BEAT, Message
from ..records import CAPPED, CONTROL, OBSERVED, RunKey
from ..worker.ending import Order, observation
from ..worker.process import report_step
from ..worker.protocol import Answer, Target
from .base import Ending, Link, Placement

# The wrapper's answer if it had no cutoff. The run takes the answer's runtime.
Solver = Callable[[Mapping[str, str], RunKey], Answer]
# What becomes of that answer on a node, at a time. It is how faults of the machine are simulated.
Machine = Callable[[str, float, Answer], Answer]


class VirtualWorker:
    def __init__(self, backend: "VirtualBackend", name: str, host: str, greeting: Message) -> None:
        self.name, self.host, self._backend = name, host, backend
        self._target: Target = greeting[2]
        self._queue: deque[Order] = deque()
        self._running: dict[tuple[RunKey, bool], tuple[Order, float]] = {}  # by key, and whether it is a control
        self._active: dict[str, str] = {}
        self._out: list[tuple[Message, int]] = []
        self._offsets = count(1)
        self._alive, self._interval = True, 0.0
        backend.later(backend.queue_wait, lambda: self._beat(["hello", greeting[1], [host, "", "", backend.slots], []]))

    def _say(self, *message: object) -> None:
        if self._alive:
            self._out.append((list(message), next(self._offsets)))
            self._backend.rung = True

    def _beat(self, message: Message) -> None:
        self._say(*message)
        if self._alive:
            self._backend.later(BEAT, lambda: self._beat(["beat"]))

    def receive(self) -> list[tuple[Message, int]]:
        messages, self._out = self._out, []
        return messages

    def close(self) -> None:
        self._alive = False
        self._backend.hosts.discard(self.host)

    def send(self, messages: list[Message]) -> None:
        self._backend.later(self._backend.latency, lambda: self._obey(messages))

    def _obey(self, messages: list[Message]) -> None:
        for kind, *body in messages:
            if kind == "run":
                key, cap, purpose, alone, info, changes = body
                if changes:
                    self._active = {name: v for name, v in (self._active | changes).items() if v is not None}
                self._queue.append(Order(key, cap, purpose, alone, info, self._active))
            elif kind == "control":
                key, patience, info, active = body
                self._queue.appendleft(Order(key, None, CONTROL, False, info, active, patience))
            elif kind in ("cancel", "recall"):
                if queued := next((order for order in self._queue if _place(order) == (body[0], False)), None):
                    self._queue.remove(queued)
                    self._say("returned", queued.key, queued.purpose)
                elif kind == "cancel" and (body[0], False) in self._running:
                    self._end(self._running[body[0], False], None)
            elif kind == "beat" and self._backend.polled:
                self._interval = body[0]
            elif kind == "quit":
                for run in list(self._running.values()):
                    self._end(run, None)
                self._say("bye", "it was dismissed")
                self._alive = False
        self._fill()

    def _fill(self) -> None:
        backend = self._backend
        while self._alive and self._queue and len(self._running) < backend.slots:
            if _place(self._queue[0]) in self._running:
                return  # two controls of one run go in turn
            order = self._queue.popleft()
            answer = backend.machine(self.host, backend.now(), backend.solver(order.active, order.key))
            if answer.runtime > order.key.cutoff:
                answer = answer._replace(status="TIMEOUT", runtime=order.key.cutoff)
            run = self._running[_place(order)] = order, backend.now()
            self._go_on(run, answer, 0.0)

    def _go_on(self, run: tuple[Order, float], answer: Answer, done: float) -> None:
        order, length = run[0], answer.runtime if answer.runtime > 0 else 0.0
        if self._running.get(_place(order)) is not run:
            return
        if done >= length or done >= (order.patience or math.inf) or (order.cap is not None and done > order.cap):
            self._end(run, answer if done >= length else None)
            self._fill()
            return
        until = min(length, order.patience or math.inf)
        if order.cap is not None:
            until = min(length, order.cap + 1e-6, done + report_step(done, self._interval))
            if done:
                self._say("progress", order.key, done)
        self._backend.later(until - done, lambda: self._go_on(run, answer, until))

    def _end(self, run: tuple[Order, float], answer: Answer | None) -> None:
        order, wall = run[0], self._backend.now() - run[1]
        del self._running[_place(order)]
        outcome, cause = self._target.judge(answer, order.key.cutoff) if answer else (CAPPED, "")
        result = observation(order, answer or Answer("CAPPED", wall), outcome, wall, wall)
        self._say("done", (*result[:OBSERVED], self.host, ""), cause)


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
        """`latency` is that of an order. With `polled`, results wait for the driver's next poll, as on a cluster."""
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

    def inherit(self, greeting: Message, offsets: Mapping[str, int]) -> list[tuple[Link, bool]]:
        return []

    def launch(self, count: int, greeting: Message) -> list[Link]:
        if not count:
            return []
        taken = {*self.hosts, *self.placement.excluded}
        hosts = [host for n in range(len(taken) + count) if (host := f"node{n + 1}") not in taken][:count]
        self.hosts.update(hosts)
        return [VirtualWorker(self, f"{greeting[1][:6]}/{next(self._serial)}", host, greeting) for host in hosts]

    def ended(self, names: Collection[str], *, worried: bool) -> list[Ending]:
        return []

    def cancel(self, name: str) -> None:
        """A simulated worker always obeys its dismissal."""

    def close(self, *, cancel: bool) -> None:
        self._events.clear()
