"""A protocol of one's own on secure operations: do a buyer and a seller agree on any item?

alice holds the most that she would pay for each item, and bob the least that he would take. They
learn the midpoint of the two prices where there is a deal, and nothing where there is none.
"""

from deniable.actors import Party
from deniable.protocols.two_party.secure import Backend, Secure, secure_protocol

PRICE_BITS = 16


@secure_protocol(
    domain=range(2**PRICE_BITS),
    notes="Leakage: where there is a deal, its price gives away the other party's.",
    instance=lambda: ([120, 80, 300], [100, 95, 300]),
)
async def deals(party: Party, *, backend: Backend = "ideal") -> list[int | None]:
    """The price of each item on which the parties agree.

    Args:
        backend: "ideal" uses a trusted functionality, and "real" cryptography between the two.
    """
    secure = Secure(party, backend)
    bid, ask = secure.inputs(party.input, PRICE_BITS, lanes=party.size)
    agreed, midpoint = bid >= ask, (bid + ask).bits(1, PRICE_BITS + 1)
    found = await secure.reveal(agreed)
    prices = await secure.reveal(secure.select(agreed, midpoint, 0))
    return [price if is_deal else None for is_deal, price in zip(found, prices, strict=True)]


if __name__ == "__main__":
    print(deals(backend="real").run(([120, 80, 300], [100, 95, 300])).result)  # [110, None, 300]
