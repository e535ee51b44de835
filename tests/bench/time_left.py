"""Runs a campaign on a terminal, and compares each "left" that it shows with what was left."""

import os
import pty
import re
import sys
import time

LEFT = re.compile(r"(explore|final): .*?(?:(\d+) min )?(\d+) s left")
# The line shows whole seconds, so shorter remainders say nothing.
SHORTEST_SECONDS = 3


def watch(command):
    """Gives the seconds of the whole campaign, and (seconds gone, phase, seconds shown as left)."""
    start, shown, end = time.monotonic(), [], None
    child, terminal = pty.fork()
    if child == 0:
        os.execvp(command[0], command)
    try:
        while text := os.read(terminal, 65536).decode(errors="replace"):
            now = time.monotonic() - start
            for phase, minutes, seconds in LEFT.findall(text):
                shown.append((now, phase, 60 * int(minutes or 0) + int(seconds)))
            if "cells validated" in text:
                end = now
            print(re.sub(r"\r\[[#.]+\].*?\x1b\[K|\r\x1b\[K|\r", "", text), end="")
    except OSError:
        pass
    if os.waitpid(child, 0)[1] or end is None:
        sys.exit("the campaign failed")
    print(f"From command to files: {time.monotonic() - start:.1f} s")
    return end, shown


def main():
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(f"usage: time_left.py tunefleet tune FLAGS...\n{__doc__}")
    total, shown = watch(sys.argv[1:])
    steps = shown[:: max(1, len(shown) // 16)]
    print("shown/true:", *(f"{phase[0]}{left}/{total - at:.0f}" for at, phase, left in steps))
    ratios = [
        max(left, 0.5) / (total - at)
        for at, _, left in shown
        if total / 4 <= at <= total - SHORTEST_SECONDS
    ]
    if ratios:
        print(f"After the first quarter: {min(ratios):.2f} to {max(ratios):.2f} of the truth")


if __name__ == "__main__":
    main()
