"""Choosing a prompt, a calibration and a threshold by measurement on labelled rows."""
