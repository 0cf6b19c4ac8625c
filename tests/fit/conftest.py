import pytest

from wmp_torch.fit import plan


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Small graphs are also given the plan of a large one."""
    if request.param == "large":
        monkeypatch.setattr(plan, "FRUGAL_ARCS", 1)
        monkeypatch.setattr(plan, "THOROUGH_ARCS", 0.5)
        monkeypatch.setattr(plan, "LARGE_TABLE", 0)
        monkeypatch.setattr(plan, "SPARE_FROM", 200)
    return request.param
