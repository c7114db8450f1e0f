"""The Compare tab: conclusions, trial details and the run history."""
