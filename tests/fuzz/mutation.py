"""Damages bytes, mostly a little."""


def mutated(rng, data, words):
    """`data` after a few random edits, some of which insert one of `words`."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        at = rng.randint(0, len(data))
        end = at + rng.choice([0, 1, 1, 2, 4, rng.randint(0, 40)])
        match rng.randrange(12):
            case 0 | 1:
                data[at:end] = b""
            case 2:
                data[at : at + 1] = rng.randbytes(1)
            case 3 if at < len(data):
                data[at] ^= 1 << rng.randrange(8)
            case 4:
                data[at:at] = data[at:end] * rng.choice([1, 1, 2, 30, 300])
            case 5:
                source = rng.randint(0, len(data))
                data[at:end] = data[source : source + rng.randint(1, 60)]
            case 6 if rng.random() < 0.3:
                del data[at:]
            case 7 | 8:
                data[at:at] = rng.choice(words)
            case _:
                word = rng.choice(words)
                data[at : rng.choice([end, at + len(word)])] = word
    return bytes(data)
