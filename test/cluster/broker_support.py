"""Metadata in the first version that has leader epochs, which kafka-python lacks."""

from kafka.protocol.metadata import MetadataRequest, MetadataResponse
from kafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

TEXT = String("utf-8")
PARTITION = Schema(
    ("error", Int16),
    *((name, Int32) for name in ("index", "leader", "epoch")),
    *((name, Array(Int32)) for name in ("replicas", "in_sync", "offline")),
)


class EpochsResponse(MetadataResponse[5]):
    SCHEMA = Schema(
        *list(
            zip(MetadataResponse[5].SCHEMA.names, MetadataResponse[5].SCHEMA.fields, strict=True)
        )[:-1],
        (
            "topics",
            Array(
                ("error", Int16),
                ("name", TEXT),
                ("internal", Boolean),
                ("partitions", Array(PARTITION)),
            ),
        ),
    )


class EpochsRequest(MetadataRequest[5]):
    API_VERSION = 7
    RESPONSE_TYPE = EpochsResponse


def metadata(node, *topics, create=False):
    """Of all topics, if none is named."""
    with node.wire() as wire:
        return wire.call(EpochsRequest(list(topics) or None, create))
