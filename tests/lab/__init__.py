"""QEMU guests with Soft-RoCE. Tests reach them through harness.Lab."""
