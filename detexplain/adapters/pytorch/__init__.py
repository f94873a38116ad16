"""PyTorch modules, with what each library says about feeding and reading them."""
