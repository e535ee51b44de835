"""The Triton runner: `main.py measure` or `main.py compile` (docs/runners.md)."""

import os
import sys

from tunefleet.protocol import Channel


def main() -> int:
    role = sys.argv[1] if len(sys.argv) == 2 else None
    if role not in ("measure", "compile"):
        print("usage: main.py measure|compile", file=sys.stderr)
        return 2
    Channel().serve(role)
    return 0


if __name__ == "__main__":
    status = main()
    sys.stderr.flush()
    # Tearing torch down takes seconds, and for ever on a card that has faulted.
    os._exit(status)
