from harness import run


def exported(release, folder, flags):
    """The text of every file that vLLM or the plugin reads. Manifests hold dates."""
    out = folder / f"release{release}"
    run("export", "--release", release, "--plugin", "--out", out, *flags)
    files = (path for path in out.rglob("*.json") if path.name != "tunefleet-manifest.json")
    return {str(path.relative_to(out)): path.read_bytes().decode() for path in files}
