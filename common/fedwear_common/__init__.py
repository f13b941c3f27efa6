"""What sites and the coordinator share. Nothing here imports Flower."""
