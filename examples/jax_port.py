"""Derives tolerances from a numpy kernel, passes its JAX port, and catches a planted bug."""

import jax
import jax.numpy as jnp
import numpy as np

import probe

jax.config.update("jax_enable_x64", True)


def condense(T, q, p):
    """Condenses the vapour above saturation, and lets it fall."""
    saturation = 0.622 * 611.2 * np.exp(17.67 * (T - 273.15) / (T - 29.65)) / p
    water = 0.5 * np.maximum(q - saturation, 0)
    T += 2.501e6 / 1004.64 * water
    q -= water
    return {"T": T, "q": q, "rain": np.cumsum(water, axis=0)}


@jax.jit
def port(T, q, p, heat_capacity=1004.64):
    saturation = 380.1664 / p * jnp.exp(17.67 - 4302.645 / (T - 29.65))
    water = jnp.maximum(q - saturation, 0) / 2
    return {"T": T + water * 2.501e6 / heat_capacity, "q": q - water, "rain": water.cumsum(0)}


random = np.random.default_rng(0)
p = np.linspace(3e4, 1e5, 30)[:, None] * np.ones(2000)
inputs = {"T": 210 + 8e-4 * p + random.normal(0, 3, p.shape), "q": 0.01 * random.random(p.shape)}
inputs["p"] = p

baseline = probe.derive(condense, inputs, perturb=["T", "q"], dims=("lev", "cell"))
print(baseline.assert_within(port(**inputs)))

# A slip in the sixth digit of a constant, which a tolerance picked by hand lets through.
bug = port(**inputs, heat_capacity=1004.65)
verdict = baseline.judge(bug)
print(verdict)
assert [failure.variable for failure in verdict.failures] == ["T"]
np.testing.assert_allclose(bug["T"], condense(**inputs)["T"], rtol=1e-6)
