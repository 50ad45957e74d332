"""A layer norm and its gradients, written in JAX and run by shapejit."""

import jax
import jax.numpy as jnp
import numpy as np

import shapejit


def loss(parameters: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    normalised = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    return jnp.mean(jax.nn.gelu(normalised * parameters["scale"] + parameters["offset"]) ** 2)


step = shapejit.jit(jax.value_and_grad(loss))

parameters = {"scale": jnp.ones(768), "offset": jnp.zeros(768)}
x = jnp.asarray(np.random.default_rng(0).standard_normal((512, 768), dtype=np.float32))
value, gradients = step(parameters, x)

expected_value, expected_gradients = jax.jit(jax.value_and_grad(loss))(parameters, x)
np.testing.assert_allclose(value, expected_value, rtol=1e-4)
for name in parameters:
    np.testing.assert_allclose(gradients[name], expected_gradients[name], rtol=1e-4)
print(f"The loss is {value:.4f}. It and its gradients match XLA's.")
