"""From rows to the options' probabilities, with a bound on what the rows left out."""
