"""The faults. Each is a method of `FaultInjector` that handles one operation in place of the network."""

from functools import partial

import httpx

from tests.support.fault_schedule.calls import KEY
from tests.support.fault_schedule.client import build_tool_request
from tests.support.fault_schedule.cluster import COMMIT_TIMEOUT_SECONDS

SHORT_STALL_SECONDS = 2  # Shorter than a lock's lease.
OUTAGE_SECONDS = 20  # Longer than a lock's lease.
LATE_COMMIT_SECONDS = COMMIT_TIMEOUT_SECONDS - 1

# For each fault, the kinds of operation to which it applies.
FAULTS = {}


def register_fault(*kinds):
    def register(method):
        FAULTS[method.__name__] = kinds or ("read", "write", "store")
        return method

    return register


class FaultInjector:
    """Applies the fault `fault_name` to operation `index` of `replica`, and completes all other operations."""

    def __init__(self, cluster, replica, fault_name, index):
        self.cluster, self.replica = cluster, replica
        self.operations = []  # The kind and label of each operation of `replica`.
        self.has_injected = False
        self.writes_without_lock = []
        self._fault_name, self._index = fault_name, index
        self._is_partitioned = self._wakes_on_write = self._held_lock = self._has_lost_lock = False
        self._operations_before_stall = []

    def dispatch_operation(self, replica, operation):
        if replica is not self.replica:
            if self._wakes_on_write and operation.kind == "write":
                self.wake_replica()
                self.cluster.call_later(1, partial(self.cluster.complete_operation, replica, operation))
            else:
                self.cluster.complete_operation(replica, operation)
            return
        self.operations.append((operation.kind, operation.label))
        # No check can stop a write that was issued before the stall, since Odoo accepts no fencing token.
        if self._has_lost_lock and operation.kind == "write" and operation not in self._operations_before_stall:
            self.writes_without_lock.append(operation.label)
        if len(self.operations) - 1 == self._index:
            self.cluster.write_trace(f"FAULT {self._fault_name}")
            self.has_injected = True
            getattr(self, self._fault_name)(operation)
        elif not (self._is_partitioned and operation.kind == "store"):
            self.cluster.complete_operation(replica, operation)

    @property
    def has_unsent_write(self):
        """Whether the replica stalled between its last check of a lock and sending a write."""
        return self.replica.state == "stalled" and any(item.kind == "write" for item in self._operations_before_stall)

    def wake_replica(self):
        """End a stall."""
        if self.replica.state == "stalled":
            self.cluster.write_trace(f"{self.replica.name} wakes")
            self.replica.state, self._has_lost_lock, self._wakes_on_write = "running", self._held_lock, False

    def end_stalled_call(self):
        """Stop adding to `writes_without_lock`, since a new call may acquire new locks."""
        self._has_lost_lock = False

    @register_fault()
    def kill_before(self, _operation):
        self.replica.state = "killed"

    @register_fault("write", "store")  # After a read, this equals `kill_before`.
    def kill_after(self, operation):
        operation.execute()
        self.replica.state = "killed"

    @register_fault("write")
    def kill_and_commit_late(self, operation):
        self.cluster.call_later(LATE_COMMIT_SECONDS, operation.execute)
        self.replica.state = "killed"

    @register_fault()
    def stall_before(self, operation):
        """Stall until the client has finished on the other replica."""
        self.replica.loop.operations.insert(0, operation)
        self._stall_replica()

    @register_fault()
    def stall_after(self, operation):
        self.cluster.complete_operation(self.replica, operation)
        self._stall_replica()

    @register_fault()
    def stall_and_overlap(self, operation):
        """Stall until the other replica has issued a write, and then run while that write is in transit."""
        self.stall_after(operation)
        self._wakes_on_write = True

    @register_fault()
    def send_twice(self, operation):
        """Stall without losing a lock, while the client sends the same call to the other replica."""
        self.stall_after(operation)
        self._held_lock = False
        self.cluster.call_later(SHORT_STALL_SECONDS, self.wake_replica)

    @register_fault()
    def cancel(self, operation):
        """Cancel the job on the other replica while `operation` is in transit."""
        request = build_tool_request("odoo_job", {"job": KEY, "cancel": True})
        self.cluster.start_exchange(self.cluster.replicas["second"], "/mcp", "cancel", **request)
        self.cluster.call_later(1, partial(self.cluster.complete_operation, self.replica, operation))

    @register_fault()
    def stop(self, operation):
        self.replica.stop()
        self.cluster.complete_operation(self.replica, operation)

    @register_fault()
    def reset_before(self, operation):
        self.replica.loop.call_soon(operation.reset)

    @register_fault("write", "store")
    def reset_after(self, operation):
        operation.execute()
        self.reset_before(operation)

    @register_fault()
    def drop_reply(self, operation):
        """Leave the connection open beyond every timeout, and then reset it."""
        operation.execute()
        self.cluster.call_later(OUTAGE_SECONDS, partial(self.reset_before, operation))

    @register_fault("write")
    def respond_late(self, operation):
        """Commit and respond after ODOO_COMMIT_TIMEOUT, on a connection that stays open."""
        complete_operation = partial(self.cluster.complete_operation, self.replica, operation)
        self.cluster.call_later(COMMIT_TIMEOUT_SECONDS + 2 * OUTAGE_SECONDS, complete_operation)

    @register_fault("write")
    def reset_and_commit_late(self, operation):
        self.cluster.call_later(LATE_COMMIT_SECONDS, operation.execute)
        self.reset_before(operation)

    @register_fault("write")
    def time_out_gateway(self, operation):
        """Respond with a reverse proxy's 504, while Odoo continues with the request."""
        self.cluster.call_later(LATE_COMMIT_SECONDS, operation.execute)
        self.replica.loop.call_soon(operation.deliver, httpx.Response(504, html="<html>Gateway Time-out</html>"))

    @register_fault("store")
    def delay_command(self, operation):
        """Execute the command after the replica has timed out and sent later commands."""
        self.cluster.call_later(OUTAGE_SECONDS // 2, operation.execute)

    @register_fault("store")
    def partition_store(self, _operation):
        """Drop the replica's store commands for `OUTAGE_SECONDS`."""
        self._is_partitioned = True
        self.cluster.call_later(OUTAGE_SECONDS, lambda: setattr(self, "_is_partitioned", False))

    def _stall_replica(self):
        self.replica.state = "stalled"
        self._held_lock = self.cluster.redis.count_locks() > 0
        self._operations_before_stall = list(self.replica.loop.operations)
