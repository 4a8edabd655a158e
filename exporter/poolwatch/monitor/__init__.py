"""Samples and diagnoses, whether or not anyone is looking."""
