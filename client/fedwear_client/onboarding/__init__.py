"""From a shop's files to a site folder that is known to be sound: `fedwear init` and `fedwear check`."""
