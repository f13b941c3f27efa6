"""From continuous vibration to cutting operations, their spectra, and the positions of the axes."""
