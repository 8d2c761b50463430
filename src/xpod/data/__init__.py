"""Callers' tables as rows to be read by block or by sample, wherever they live."""
