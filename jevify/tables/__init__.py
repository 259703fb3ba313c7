"""Opening, reading and writing tables. Nothing here knows of a model.

To add a format:

1. Add a module here that returns a `TableSource`. For rows of cells, `grid.py` finds the header.
2. Choose the module in `opening.py`, by the file's first bytes if the format has a signature.
   Import a heavy reader inside the function, and raise `missing_extra` if it is not installed.
3. Add a sample to `SAVED` in `tests/suites/test_suite_formats.py`.
"""
