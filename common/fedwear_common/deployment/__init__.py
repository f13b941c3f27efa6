"""What a coordinator's and a site's machines share: the files that they hand each other, and keeping processes up."""
