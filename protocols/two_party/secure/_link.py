"""The channel between the two parties."""

from typing import Any

from ....actors import Party


class Link:
    """Every message is private: a transcript that held both parties' shares would hold all."""

    def __init__(self, party: Party) -> None:
        self._party, self._peer = party, party.peer
        self.name, self.is_first = str(party.address), party.is_first
        self.coins = party.private_coins

    async def send(self, message: Any) -> None:
        await self._party.send(self._peer, message, private=True)

    async def receive(self) -> Any:
        return await self._party.receive(sender=self._peer)

    async def exchange(self, message: bytes) -> bytes:
        await self.send(message)
        return await self.receive()
