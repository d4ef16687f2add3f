"""An index in Redis.

It is all one hash, so that eviction or deletion takes the whole of it and no look-up sees a part. The fields are:
a bucket's 8-byte key, for its ids in order; "c" and an 8-byte id, for a chunk's record; `parameters`; and the totals.
datasketch's own storage is not used, as it makes several round trips for each sketch.
"""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from speado.errors import SpeadoError, UsageError
from speado.references.chapters import Hashes
from speado.references.chunks import Entries
from speado.references.store import BUCKET_SIZE, Totals
from speado.references.urls import PASSWORD_VARIABLE, password_in, redact, with_password
from speado.text.arrays import Indices, batches, bounds_of

KEY = "speado:references"
PAUSES = (0.25, 0.5, 1, 2, 4, 8, 16)  # seconds between attempts: time for a restart
FIRST_PAUSES = PAUSES[:2]  # a server that has never answered is more likely mistyped
TIMEOUT = 15
KEYS_A_COMMAND = 4000  # a few milliseconds, after which other clients get their turn

# Stores chunks, each with its buckets. Redis runs a script whole or not at all, so no chunk is ever half indexed.
_ADD = """
local index, capacity = KEYS[1], 8 * tonumber(ARGV[2])
if redis.call('HGET', index, 'parameters') ~= ARGV[1] then return {0, 0} end
local gains = {chunks = 0, characters = 0, high = 0, low = 0}
for n = 3, #ARGV, 4 do
  local id, record, length, keys = ARGV[n], ARGV[n + 1], ARGV[n + 2], ARGV[n + 3]
  if redis.call('HSETNX', index, 'c' .. id, record) == 1 then
    local high, low = struct.unpack('>I4I4', id)
    gains.chunks, gains.characters = gains.chunks + 1, gains.characters + length
    gains.high, gains.low = gains.high + high, gains.low + low
    for k = 1, #keys, 8 do
      local key = keys:sub(k, k + 7)
      if redis.call('HSETNX', index, key, id) == 0 then
        local ids, at = redis.call('HGET', index, key), 1
        while at < #ids do
          local other_high, other_low = struct.unpack('>I4I4', ids, at)
          if other_high > high or (other_high == high and other_low >= low) then break end
          at = at + 8
        end
        if at < capacity and ids:sub(at, at + 7) ~= id then
          redis.call('HSET', index, key, (ids:sub(1, at - 1) .. id .. ids:sub(at)):sub(1, capacity))
        end
      end
    end
  end
end
for name, gain in pairs(gains) do redis.call('HINCRBY', index, name, string.format('%.0f', gain)) end
return {ARGV[1], redis.call('HGET', index, 'chunks'), gains.chunks}
"""


class RedisStore:
    """Holds no connection, so it can be sent to a worker."""

    def __init__(self, url: str) -> None:
        self.name = f"Redis at {redact(url)}"
        self._url = with_password(url)
        self._password = password_in(self._url)
        self._parameters: bytes | None = None
        self._chunks_seen = 0

    def open(self, initial: bytes | None = None) -> bytes | None:
        """The parameters of the index, if there is one. Where there is none, `initial` ones start it."""
        if initial:
            self._send(lambda pipeline: pipeline.hsetnx(KEY, "parameters", initial))
        [[self._parameters, chunks]] = self._send(lambda pipeline: pipeline.hmget(KEY, "parameters", "chunks"))
        self._chunks_seen = int(chunks or 0)
        return self._parameters

    def add(self, entries: Entries) -> int:
        ids, bounds = _fields(entries.ids), (8 * entries.key_bounds).tolist()
        keys = entries.keys.astype(">u8").tobytes()
        arguments = [
            argument
            for n, (record, length) in enumerate(zip(entries.records, entries.lengths.tolist(), strict=True))
            for argument in (ids[n], record, length, keys[bounds[n] : bounds[n + 1]])
        ]

        def queue(pipeline: redis.client.Pipeline) -> None:
            for part in batches(entries.key_bounds, KEYS_A_COMMAND):
                chunks = arguments[4 * part.start : 4 * part.stop]
                pipeline.execute_command("EVAL", _ADD, 1, KEY, self._parameters, BUCKET_SIZE, *chunks)

        return sum(self._checked(queue))

    def buckets(self, keys: Hashes) -> tuple[Hashes, Indices]:
        buckets = [bucket or b"" for bucket in self._get(_fields(keys))]
        return np.frombuffer(b"".join(buckets), ">u8").astype(np.uint64), bounds_of(list(map(len, buckets))) // 8

    def records(self, ids: Hashes) -> list[bytes]:
        records = self._get([b"c" + chunk_id for chunk_id in _fields(ids)])
        if None in records:
            raise self._lost()
        return records

    def totals(self) -> Totals:
        return Totals(*(int(total or 0) for total in self._get(Totals._fields)))

    def _get(self, fields: Sequence[bytes | str]) -> list[Any]:
        def queue(pipeline: redis.client.Pipeline) -> None:
            for start in range(0, len(fields), KEYS_A_COMMAND):
                pipeline.execute_command("HMGET", KEY, "parameters", "chunks", *fields[start : start + KEYS_A_COMMAND])

        return self._checked(queue)

    def _checked(self, queue: Callable[[redis.client.Pipeline], object]) -> list[Any]:
        """Joins replies that each begin with the parameters and the number of chunks, which may only grow."""
        values, chunks_seen = [], self._chunks_seen
        for parameters, chunks, *rest in self._send(queue):
            if parameters != self._parameters or int(chunks or 0) < chunks_seen:
                raise self._lost()
            chunks_seen = int(chunks or 0)
            values += rest
        self._chunks_seen = chunks_seen
        return values

    def _lost(self) -> SpeadoError:
        return SpeadoError(f"{self.name} has lost the index, or part of it: run `speado index` again, and then this")

    def _send(self, queue: Callable[[redis.client.Pipeline], object]) -> list[Any]:
        """One round trip. Every command here is safe to repeat."""
        pauses = iter(PAUSES if self._parameters else FIRST_PAUSES)
        while True:
            try:
                with _client(self._url).pipeline(transaction=False) as pipeline:
                    queue(pipeline)
                    replies = pipeline.execute(raise_on_error=False)
                for reply in replies:  # the client's own exception would quote the whole command
                    if isinstance(reply, Exception):
                        raise reply
                return replies
            except redis.AuthenticationError:
                problem = f"refuses the password, or wants one: set {PASSWORD_VARIABLE}"
            except (redis.ConnectionError, redis.TimeoutError) as error:
                if pause := next(pauses, None):
                    time.sleep(pause)
                    continue
                problem = f"cannot be reached ({self._cause(error)}): check that it is running, and run this again"
            except redis.RedisError as error:
                problem = f"refuses to serve the index ({self._cause(error)}): check its memory and its settings"
            except (TypeError, ValueError):
                raise UsageError(f"{self.name}: the URL has an option that the Redis client does not take") from None
            raise SpeadoError(f"{self.name} {problem}")

    def _cause(self, error: Exception) -> str:
        """A server that does not know a command may echo its arguments."""
        cause = str(error).replace(self._password, "***") if self._password else str(error)
        return " ".join(cause.split()).rstrip(".")[:200]


@cache
def _client(url: str) -> redis.Redis:
    return redis.Redis.from_url(url, socket_timeout=TIMEOUT, socket_connect_timeout=5, retry=Retry(NoBackoff(), 0))


def _fields(hashes: Hashes) -> list[bytes]:
    return hashes.astype(">u8").view("V8").tolist()
