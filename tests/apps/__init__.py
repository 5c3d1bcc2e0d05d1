"""Unmodified programs from Debian, run under Shunt."""
