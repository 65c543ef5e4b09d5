"""Random changes to a tree of files, as shell scripts. A line that cannot work is passed over."""

NAMES = ["a", "b", "c"]
CHANGES = [
    "mkdir -p {path}",
    "mkdir -p {path}",
    "echo {number} >{path}",
    "echo {number} >{path}",
    "echo {number} >>{path}",
    "rm -rf {path}",
    "rm -rf {path}; mkdir {path}",
    "mv {path} {other}",
    "mv {path} {other}",
    "mv {path} {other}",
    "mv {path} moving && mv moving {path}",
    "mv {path} moving && {{ mv {other} {path}; mv moving {other}; }}",
    "ln {path} {other}",
    "ln {path} {other}",
    "ln -s nowhere/{number} {path}",
    "chmod 7{digit}{digit} {path}",
    "chown -h {number}:{digit} {path}",
    "touch -c -d @{number} {path}",
]


def random_script(rng, count):
    def path():
        return "/".join(rng.choices(NAMES, k=rng.choice([1, 2, 2, 3, 3, 4])))

    lines = [
        rng.choice(CHANGES).format(
            path=path(), other=path(), number=rng.randrange(1, 60000), digit=rng.randrange(8)
        )
        for _ in range(count)
    ]
    return "{\n" + "\n".join(lines) + "\n} 2>/dev/null; true"
