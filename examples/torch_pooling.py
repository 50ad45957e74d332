"""Max pooling with its gradient, inside a PyTorch model."""

from typing import Any

import torch

from shapejit import ops

WINDOW: dict[str, Any] = {"kernel_size": 3, "stride": 2, "padding": 1}


class MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x)
        return ops.max_pool2d(x, **WINDOW)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> torch.Tensor:
        (x,) = ctx.saved_tensors
        return ops.max_pool2d_grad(x, grad, **WINDOW)


torch.manual_seed(0)
convolve = torch.nn.Conv2d(3, 32, 3)
images = torch.randn(4, 3, 64, 64).contiguous(memory_format=torch.channels_last)

actual, expected = (
    torch.autograd.grad(pool(convolve(images)).square().mean(), convolve.weight)
    for pool in (MaxPool.apply, torch.nn.MaxPool2d(**WINDOW))
)
torch.testing.assert_close(actual, expected)
print("The convolution's gradient is the same through either pooling.")
