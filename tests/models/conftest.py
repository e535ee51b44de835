import pytest


@pytest.fixture(autouse=True)
def without_vllm_or_cache(isolated, monkeypatch, tmp_path):
    """Neither an installed vLLM nor a cached model changes an answer."""
    monkeypatch.setenv("TUNEFLEET_PYTHON", "/bin/false")
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
    monkeypatch.chdir(tmp_path)
