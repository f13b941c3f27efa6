"""The LSTM forecaster. Only its training needs torch."""
