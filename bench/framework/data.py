"""Seeded values to write, and a digest by which to compare what comes back."""

import base64
import json
import random
from dataclasses import dataclass

STATUSES = ["CREATED", "PAID", "PACKED", "SHIPPED", "DELIVERED", "RETURNED"]
CURRENCIES = ["EUR", "USD", "GBP"]


def json_values(count: int, size: int = 120, seed: int = 0) -> list[str]:
    """Order events of about 120 bytes, with as many line items as it takes to near `size`."""
    rng = random.Random(seed)
    values = []
    for number in range(count):
        event: dict[str, object] = {
            "order_id": 1_000_000 + number,
            "customer": f"customer-{rng.randrange(10_000)}",
            "status": rng.choice(STATUSES),
            "amount": rng.randrange(100, 50_000) / 100,
            "currency": rng.choice(CURRENCIES),
            "channel": rng.choice(["web", "app"]),
        }
        item_bytes = 48
        if items := max(size - 120, 0) // item_bytes:
            event["items"] = [
                {
                    "sku": f"SKU-{rng.randrange(100_000):05}",
                    "quantity": rng.randrange(1, 6),
                    "price": rng.randrange(100, 20_000) / 100,
                }
                for _ in range(items)
            ]
        values.append(json.dumps(event, separators=(",", ":")))
    return values


def incompressible_values(count: int, size: int = 120, seed: int = 0) -> list[str]:
    """Random text of `size` bytes, in which lz4 and pglz find nothing to save."""
    rng = random.Random(seed)
    return [base64.b85encode(rng.randbytes(size))[:size].decode() for _ in range(count)]


@dataclass(frozen=True)
class Digest:
    """Equal for equal collections of records, in whatever order."""

    records: int = 0
    hash_sum: int = 0

    # The two fields, as aggregates over the text columns "key" and "value".
    SQL = "count(*), coalesce(sum(hashtextextended(value, hashtextextended(key, 0))), 0)"

    def __add__(self, other: "Digest") -> "Digest":
        return Digest(self.records + other.records, self.hash_sum + other.hash_sum)

    def __mul__(self, times: int) -> "Digest":
        return Digest(self.records * times, self.hash_sum * times)

    def must_equal(self, written: "Digest") -> None:
        if self != written:
            raise AssertionError(f"read {self}, but wrote {written}")
