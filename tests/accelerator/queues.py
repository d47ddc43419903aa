"""The stand-in's streams. Each runs its queue as late as it may, so work that nothing has ordered runs out of order."""

from collections import deque
from functools import partial


class Stream:
    def __init__(self):
        self.queue, self.done, self.waits = deque(), 0, 0  # the last two count jobs, and events

    def wait_stream(self, other):
        self.waits += 1
        self.queue.append(partial(other.run, other.done + len(other.queue)))

    def run(self, until=None):
        """Run so many jobs in all, or else all that are queued."""
        while self.queue and (until is None or self.done < until):
            self.done += 1
            self.queue.popleft()()


class Block:
    """Memory as torch's caching allocator treats it. Once it is freed, the stream that asked for it may write to it
    again, even while another still uses it, unless that one has been recorded."""

    def __init__(self, values, stream):
        self.values, self.owner, self.users, self.recorded = values, stream, set(), {stream}

    def reuse(self):
        if self.users - self.recorded:
            self.owner.queue.append(partial(self.values.untyped_storage().fill_, 0))
            self.owner.run()
