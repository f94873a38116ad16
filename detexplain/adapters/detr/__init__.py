"""Runs DETR with a ResNet backbone from its safetensors file, without PyTorch."""
