"""The site's models: training, comparing and adopting them."""
