"""What every device path must do."""

import numpy as np
import pytest

import detexplain as dx


def on_device(model):
    """As it would run on a GPU."""
    model.device = model.as_device()
    assert model.device
    return model


def assert_same_maps(on_device, on_host, image, method):
    found = []
    for model in (on_device, on_host):
        options = {} if method in ("box-prior", "random") else {"budget": 120}
        [one] = dx.explain(model, image, label="red", method=method, **options)
        metrics = ["insertion", "mu_fidelity"] if method == "hsic" else ["insertion"]
        found.append((one, dx.evaluate(model, image, one, metrics=metrics, steps=5)[0]))
    (ours, our_metrics), (theirs, their_metrics) = found
    assert np.ptp(theirs.heat) > 0
    np.testing.assert_allclose(ours.heat, theirs.heat, atol=2e-3 * theirs.heat.max())
    assert our_metrics.insertion == pytest.approx(their_metrics.insertion, abs=1e-3)
    assert our_metrics.mu_fidelity == pytest.approx(their_metrics.mu_fidelity, abs=1e-3)
    for a, b in ((ours.keeps, theirs.keeps), (ours.ends, theirs.ends)):
        assert a is b is None or np.array_equal(a.mask, b.mask)


def assert_little_crosses(model, image, monkeypatch):
    """Counted between two budgets, which leaves out what crosses once for an image."""
    backend, crossed = model.device.backend, {"send": 0, "fetch": 0}
    send, fetch = backend.send, backend.fetch

    def counted(direction, array):
        crossed[direction] += array.nbytes
        return array

    monkeypatch.setattr(backend, "send", lambda array: send(counted("send", array)))
    monkeypatch.setattr(backend, "fetch", lambda tensor: counted("fetch", fetch(tensor)))
    totals = []
    for budget in (16, 16, 48):  # the first also sends what the model keeps
        crossed.update(send=0, fetch=0)
        assert len(dx.explain(model, image, method="hsic", grid=4, budget=budget)) == 2
        totals.append(np.array(list(crossed.values())))
    assert ((totals[2] - totals[1]) / 32).tolist() == [4 * 4, 2 * 5 * 4]
