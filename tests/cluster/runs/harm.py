"""Ways to damage a file's bytes. Each changes something."""


def flip_a_byte(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]


def zero_a_stretch(data, rng):
    start = rng.choice([at for at, byte in enumerate(data) if byte])
    end = rng.randint(start + 1, len(data))
    return data[:start] + bytes(end - start) + data[end:]


def truncate(data, rng):
    return data[: rng.randrange(len(data))]


HARMS = {"flip a byte": flip_a_byte, "zero a stretch": zero_a_stretch, "truncate": truncate}
