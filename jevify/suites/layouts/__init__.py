"""Layouts: which of a record's values is the question, the options, the answer and the rest.

A layout that only has other column names needs entries in `tables/names.py`. A new shape of options
goes in `options.py`, and what is true of only one data set goes in `published.py`. Add a sample to
`tests/suites`. If any file now gives other items, raise `READER_VERSION`.
"""
