"""The actor between a Ray job's readers and its stages. It imports nothing heavy, so that it starts quickly."""

import asyncio


class Gate:
    """Lets a unit in for each that has come out, and so knows which were inside when a worker died."""

    def __init__(self, size: int, window: int) -> None:
        self.size, self.room = size, asyncio.Semaphore(window)
        self.inside: dict[str, bytes] = {}

    async def enter(self, key: str, unit: bytes) -> int:
        """Returns the size for the reader's next unit."""
        await self.room.acquire()
        self.inside[key] = unit
        return self.size

    async def leave(self, key: str, size: int) -> None:
        self.inside.pop(key, None)
        self.size = size
        self.room.release()

    async def units(self) -> list[bytes]:
        return list(self.inside.values())
