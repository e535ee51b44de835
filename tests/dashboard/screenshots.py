"""Saves a picture of each page of the dashboard as PAGE-THEME-WIDTH.png."""

import argparse
import itertools
from pathlib import Path
from urllib.parse import urlencode

from dashboard.browser import NARROW, WIDE, chromium, settle
from dashboard.server import serve

WIDTHS = {"wide": WIDE, "narrow": NARROW}


def addresses(dashboard, number):
    """Each page, for one campaign: the one with the most trials, unless `number` names one."""
    pages = {name: name for name in ("campaigns", "releases", "models", "regressions", "fleet")}
    for card in dashboard.items("cards")[:1]:
        pages["card"] = f"cards/{card['card']}"
    campaigns = [c for c in dashboard.items("campaigns") if number in (None, c["campaign"])]
    if not campaigns:
        return pages
    campaign = max(campaigns, key=lambda each: each["trials"] or 0)
    pages["campaign"] = path = f"campaigns/{campaign['campaign']}"
    shapes = dashboard.items(f"{path}/shapes")
    shape, cell = max(
        ((shape, cell) for shape in shapes for cell in shape["cells"]),
        key=lambda pair: pair[1].get("speedup", 0),
    )
    pages["shape"] = f"shapes/{shape['shape']}?campaign={campaign['campaign']}"
    pages["cell"] = f"cells/{cell['cell']}?environment={cell.get('environment', '')}"
    pages["search"] = f"search?q={shape['kernel']}"
    for model in dashboard.get(path)["models"][:1]:
        pages["model"] = f"model?{urlencode({'name': model['model']})}"
    for release in dashboard.items("releases", device=campaign["device_model"] or "")[:1]:
        pages["release"] = f"releases/{release['release']}"
        pages["compare"] = f"compare/{release['parent'] or release['release']}/{release['release']}"
    return pages


def read_arguments():
    parser = argparse.ArgumentParser(prog="scripts/screenshots", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--state", metavar="DIR")
    parser.add_argument("--db", metavar="URI")
    parser.add_argument("--campaign", type=int, help="default: the one with the most trials")
    parser.add_argument("--pages", nargs="+", metavar="PAGE", help="default: all")
    parser.add_argument("--themes", nargs="+", choices=["light", "dark"], default=["light", "dark"])
    parser.add_argument("--widths", nargs="+", choices=WIDTHS, default=list(WIDTHS))
    parser.add_argument("--scale", type=float, default=1, help="pixels for each CSS pixel")
    parser.add_argument("--height", type=int, default=20000, help="cut the pictures off there")
    return parser.parse_args()


def main():
    given = read_arguments()
    given.folder.mkdir(parents=True, exist_ok=True)
    flags = [f"--{name}={value}" for name in ("state", "db") if (value := getattr(given, name))]
    with serve(*flags) as dashboard, chromium() as browser:
        pages = addresses(dashboard, given.campaign)
        if unknown := set(given.pages or []) - set(pages):
            raise SystemExit(f"no page {', '.join(unknown)}; there are {', '.join(pages)}")
        for theme, width in itertools.product(given.themes, given.widths):
            page = browser.new_page(
                viewport=WIDTHS[width], color_scheme=theme, device_scale_factor=given.scale
            )
            page.on("console", lambda message: print(f"console: {message.text}"))
            page.on("pageerror", lambda error: print(f"error: {error}"))
            for name in given.pages or pages:
                page.goto(f"{dashboard.url}#/{pages[name]}")
                settle(page)
                path = given.folder / f"{name}-{theme}-{width}.png"
                clip = {"x": 0, "y": 0, "width": WIDTHS[width]["width"], "height": given.height}
                page.screenshot(path=path, clip=clip, full_page=True, animations="disabled")
                print(path)
            page.close()


if __name__ == "__main__":
    main()
