"""QEMU guests with Soft-RoCE or soft-iWARP. Tests reach them through harness.Lab."""
