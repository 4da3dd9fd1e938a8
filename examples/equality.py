"""A two-party protocol of one's own, compiled so that locally private users run it.

Half of the users hold one text and half another. Are the two the same? Alice sends 8 bits of a
salted hash, and Bob says whether they match his, so the users needed do not grow with the texts.
"""

from hashlib import sha256

from deniable.actors import Analyst, protocol
from deniable.mechanisms import Coins
from deniable.protocols.reductions import BitProtocol, deal, run_locally


def same_text(salt: bytes) -> BitProtocol[bool]:
    def next_bit(text: str, prefix: str) -> bool:
        mine = f"{sha256(salt + text.encode()).digest()[0]:08b}"
        return mine[len(prefix)] == "1" if len(prefix) < 8 else mine == prefix

    return BitProtocol(
        length=9,
        speaker=lambda prefix: "alice" if len(prefix) < 8 else "bob",
        next_bit=next_bit,
        output=lambda bits: bits.endswith("1"),
    )


@protocol(model="sequential")
async def equality(analyst: Analyst, *, epsilon: float = 1.0) -> bool:
    """Whether the two sides hold the same text. Each user sends one ε-private bit."""
    bits = same_text(analyst.coins.bytes(16))
    return await run_locally(bits, analyst, epsilon=epsilon, coder="lead", failure=0.01)


if __name__ == "__main__":
    for other in ("to be or not to be", "to be or not to bee"):  # True, then False
        users = deal("to be or not to be", other, 2_000, Coins(1))
        print(equality().run(users, seed=7).result)
