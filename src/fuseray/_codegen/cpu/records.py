"""Turn vectors of records into a vector for each field, and back.

r0 g0 b0 r1 | g1 b1 r2 g2 | b2 r3 g3 b3    <->    r0 r1 r2 r3 | g0 g1 g2 g3 | b0 b1 b2 b3
"""

from __future__ import annotations

from ..ir import Value


def transposed(vectors: list[Value], into_fields: bool) -> list[Value]:
    """Work on one register's worth of records at a time, since lanes move slowly between them."""
    fields, lanes, target = len(vectors), vectors[0].lanes, vectors[0].builder.target
    if lanes * min(vectors[0].dtype.itemsize, 8) > target.vector_bytes and lanes > 2:
        low, high = range(lanes // 2), range(lanes // 2, lanes)
        if into_fields:
            halves = [each.pick(half) for each in vectors for half in (low, high)]
            pairs = zip(
                transposed(halves[:fields], True), transposed(halves[fields:], True), strict=True
            )
        else:
            halves = [
                part
                for half in (low, high)
                for part in transposed([each.pick(half) for each in vectors], False)
            ]
            pairs = zip(halves[::2], halves[1::2], strict=True)
        return [first.pick(range(lanes), second) for first, second in pairs]
    # AVX-512 picks from two registers in one instruction.
    is_blended = fields % 2 and (fields <= 3 or target.vector_bytes <= 32)
    return (_blended if is_blended else _shuffled)(vectors, into_fields)


def _blended(vectors: list[Value], into_fields: bool) -> list[Value]:
    """With an odd number of fields, the elements of each lie in different lanes of the vectors.

    So blends, which move nothing, collect a field, and only one permutation puts it in order.
    """
    fields, lanes = len(vectors), vectors[0].lanes

    def blend(parts: list[Value], sources: list[int]) -> Value:
        result = parts[sources[0]]
        for source in sorted(set(sources) - {sources[0]}):
            picks = [lane + lanes * (each == source) for lane, each in enumerate(sources)]
            result = result.pick(picks, parts[source])
        return result

    # For each field and lane, the record whose element lies there.
    records = [
        sorted(range(lanes), key=lambda record: (record * fields + field) % lanes)
        for field in range(fields)
    ]
    if into_fields:
        return [
            blend(vectors, [(record * fields + field) // lanes for record in order]).pick(
                [order.index(record) for record in range(lanes)]
            )
            for field, order in enumerate(records)
        ]
    placed = [each.pick(order) for each, order in zip(vectors, records, strict=True)]
    return [
        blend(placed, [(start + lane) % fields for lane in range(lanes)])
        for start in range(0, fields * lanes, lanes)
    ]


def _shuffled(vectors: list[Value], into_fields: bool) -> list[Value]:
    """A perfect shuffle of n elements doubles each position modulo n - 1, so one for each factor of
    two in the lanes transposes records of any length. Each vector draws on only two others.
    """
    lanes = vectors[0].lanes
    last = lanes * len(vectors) - 1
    factor = (last + 1) // 2 if into_fields else 2
    sources = [divmod(at * factor % last if at < last else at, lanes) for at in range(last + 1)]
    for _ in range(lanes.bit_length() - 1):
        shuffled = []
        for start in range(0, last, lanes):
            wanted = sources[start : start + lanes]
            low, high = min(wanted)[0], max(wanted)[0]
            picks = [lane + lanes * (vector != low) for vector, lane in wanted]
            shuffled.append(vectors[low].pick(picks, vectors[high]))
        vectors = shuffled
    return vectors
